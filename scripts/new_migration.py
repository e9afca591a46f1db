"""Print the Alembic operations that bring the migrated schema up to the tables in the code."""

import importlib
import pkgutil
import tempfile
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from sqlalchemy import TypeDecorator
from sqlmodel import SQLModel

import bisectrix.store
from bisectrix.store.database import Database


def plain_type(kind: str, item: object, _context: object) -> str | bool:
    """A migration must not depend on classes of ours, which may change after it."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def pending_operations() -> str:
    for module in pkgutil.iter_modules(bisectrix.store.__path__, "bisectrix.store."):
        importlib.import_module(module.name)
    with tempfile.TemporaryDirectory() as home, Database(Path(home)).engine.connect() as connection:
        changes = produce_migrations(MigrationContext.configure(connection), SQLModel.metadata)
    if changes.upgrade_ops.is_empty():
        return ""
    return render_python_code(changes.upgrade_ops, render_item=plain_type)


if __name__ == "__main__":
    print(pending_operations())
