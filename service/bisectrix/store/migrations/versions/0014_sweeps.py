"""Sweeps, and for each of the bot's issues its command's options and the labels that it set."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for name in ("options", "labels"):
        op.add_column("github_issue", sa.Column(name, sa.JSON(), nullable=True))
    op.create_table(
        "sweep",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("key", sa.String(), nullable=False, index=True),
        sa.Column("owner", sa.String()),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("public", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
    )
    sweep, job = (sa.ForeignKey(name, ondelete="CASCADE") for name in ("sweep.id", "job.id"))
    op.create_table(
        "sweep_entry",
        sa.Column("sweep_id", sa.String(), sweep, primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("report", sa.String(), nullable=False),
        sa.Column("job_id", sa.String(), job, index=True),
        sa.Column("request_key", sa.String()),
        sa.Column("error", sa.String()),
    )
