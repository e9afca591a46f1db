"""The SQLite file: connections, transactions and migrations."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import psutil
from filelock import FileLock
from sqlalchemy import QueuePool, UpdateBase, create_engine, func
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

from bisectrix.model.errors import Unavailable
from bisectrix.store.backup import pack_files, unpack_files

FILE_NAME = "bisectrix.db"
_MIGRATIONS = Path(__file__).parent / "migrations"
_BUSY_SECONDS = 30
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb3?|afs|9p|virtiofs|lustre|gpfs|beegfs|ceph|panfs|wekafs|gfs2|ocfs2|fuse\..*"
)
_Row = TypeVar("_Row")


def now() -> datetime:
    return datetime.now(UTC)


class Database:
    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        # SQLite's own wait for the write lock polls; within a process a real lock is fairer.
        self._writer = threading.Lock()
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, pool_size=8, max_overflow=-1
        )
        # RHEL 9 has SQLite 3.34, which lacks that clause. So every host runs the same statements.
        self.engine.dialect.insert_returning = False
        self.engine.dialect.update_returning = self.engine.dialect.delete_returning = False
        with self._explained():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A write-ahead log needs memory that all its users share, which two machines cannot:
            # https://www.sqlite.org/wal.html. A rollback journal needs only locks, but is slower.
            self.is_on_network = bool(_NETWORK_FILE_SYSTEMS.fullmatch(_file_system_of(home)))
            self._migrate()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view, which no writer has to wait for unless home is on the network."""
        with self._explained(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            with Session(connection) as session:
                yield session

    @contextmanager
    def write(self, *, durable: bool = False) -> Iterator[Session]:
        """Commits on a clean exit. That survives kill -9, and with `durable` a power cut too."""
        with self._explained(), self._writer, self.engine.connect() as connection:
            syncing = "FULL" if durable or self.is_on_network else "NORMAL"
            connection.exec_driver_sql(f"PRAGMA synchronous={syncing}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            with Session(connection, expire_on_commit=False) as session:
                yield session
                session.flush()
                connection.commit()

    def scrub(self) -> None:
        """Deleted rows are zeroed in the file, but their old pages linger in the log until this."""
        with self._explained(), self._writer, closing(self._connect()) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def back_up(self, target: Path) -> None:
        """With attachments, and safe while others write. `target` appears whole or not at all."""
        partial = target.with_name(target.name + ".partial")
        with self._explained(target):
            try:
                partial.unlink(missing_ok=True)
                partial.touch(mode=0o600)
                with closing(self._connect()) as connection:
                    connection.execute("VACUUM INTO ?", (str(partial),))
                pack_files(partial, self.path.parent)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def close(self) -> None:
        self.engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")
        # SQLite's own lower() knows only ASCII.
        connection.create_function("casefold", 1, str.casefold, deterministic=True)
        return connection

    def _migrate(self) -> None:
        # Read from the file names, since importing Alembic costs every command a fifth of a second.
        known = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
        with FileLock(self.path.with_suffix(".migrating")), self.engine.connect() as connection:
            sql = connection.exec_driver_sql
            sql(f"PRAGMA journal_mode={'DELETE' if self.is_on_network else 'WAL'}")
            with closing(self._connect()) as plain:
                unpack_files(plain, self.path.parent)
            has_tables = sql("PRAGMA table_info(alembic_version)").all()
            current = has_tables and sql("SELECT version_num FROM alembic_version").scalar()
            if current == known[-1]:
                return
            if current and current not in known:
                raise Unavailable(
                    f"{self.path} was written by a newer Bisectrix (schema {current}). "
                    "Upgrade Bisectrix, or set BISECTRIX_HOME to another folder."
                )
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            sql("BEGIN IMMEDIATE")
            command.upgrade(config, "head")
            connection.commit()

    @contextmanager
    def _explained(self, path: Path | None = None) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DatabaseError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise Unavailable(
                f"Cannot use {path or self.path}: {cause}. Check that the disk has room, that the "
                "folder is writable, and that the file is a Bisectrix database."
            ) from error


class Store:
    """The base of the classes that each read and write some of the tables."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _rows(self, query: SelectOfScalar[_Row]) -> Sequence[_Row]:
        with self._database.read() as session:
            return session.exec(query).all()

    def _execute(self, *statements: UpdateBase) -> None:
        """In one transaction."""
        with self._database.write() as session:
            for statement in statements:
                session.exec(statement)


def distinct(session: Session, column: Any, *conditions: Any) -> list[str]:
    """A column's values, by one seek in the index for each, where DISTINCT would read every row."""
    seen = select(func.min(column).label("value")).where(*conditions).cte(recursive=True)
    following = select(func.min(column)).where(*conditions, column > seen.c.value)
    seen = seen.union_all(select(following.scalar_subquery()).where(seen.c.value.is_not(None)))
    return list(session.exec(select(seen.c.value).where(seen.c.value.is_not(None))))


def _file_system_of(folder: Path) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    folder = folder.resolve()
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "")
