"""Tokens, sessions, callbacks and the compatibility grid."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "grid_entry",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("package", sa.String(), nullable=False),
        sa.Column("reproducer_id", sa.String(), nullable=False),
        sa.Column("words", sa.String(), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "ix_grid_entry_reproducer", "grid_entry", ["reproducer_id", "package"], unique=True
    )
    op.create_index("ix_grid_entry_search", "grid_entry", ["package", "id", "words"])
    op.create_table(
        "token",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_index("ix_token_name", "token", ["name"])
    op.create_table(
        "grid_mark",
        sa.Column("package", sa.String(), nullable=False),
        sa.Column("facet", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.Column("entry_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["entry_id"], ["grid_entry.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("package", "facet", "value", "entry_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_grid_mark_entry_id", "grid_mark", ["entry_id"])
    op.create_table(
        "session",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("token_hash", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["token_hash"], ["token.hash"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "callback",
        sa.Column("job_id", sa.String(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_index("ix_job_newest_by_package", "job", ["package"])
    op.create_index("ix_job_newest_by_state", "job", ["state"])
