"""Who may read a job and each of its notes, and whose uploads are kept.

Stored jobs become private. Their notes declare no reader, so all count as the operator's.
"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for flag in ("public", "has_stand_ins"):
        op.add_column("job", sa.Column(flag, sa.Boolean(), nullable=False, server_default="0"))
    op.create_index("ix_job_public", "job", ["public"])
    op.add_column("job", sa.Column("operator_notes", sa.JSON(), nullable=True))
    op.add_column("job", sa.Column("callback_url", sa.String(), nullable=True))
    op.execute(
        "UPDATE job SET operator_notes = notes, "
        "callback_url = json_extract(options, '$.callback_url')"
    )
    for table, column in (("job", "finding"), ("job", "earlier_finding"), ("watch", "finding")):
        op.execute(
            f"UPDATE {table} SET {column} = "
            f"json_set({column}, '$.operator_notes', json_extract({column}, '$.notes')) "
            f"WHERE json_extract({column}, '$.notes') IS NOT NULL"
        )
    op.create_table(
        "upload",
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("job_id", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("owner", "sha256"),
    )
    # The rows are derived from the jobs. They are made again, without the jobs' secrets.
    op.execute("DELETE FROM grid_mark")
    op.execute("DELETE FROM grid_entry")
