"""A script may have several rows in the grid, one for each symptom."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # The rows are derived from the jobs. They are made again after the last migration.
    op.execute("DELETE FROM grid_mark")
    op.execute("DELETE FROM grid_entry")
    op.drop_index("ix_grid_entry_reproducer", "grid_entry")
    op.create_index("ix_grid_entry_reproducer", "grid_entry", ["reproducer_id"])
