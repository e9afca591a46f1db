"""Tokens, their sign-in codes, and the browser sessions that they open. Only hashes are kept."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete
from sqlmodel import Field, Session, SQLModel, col, select

from bisectrix.model.errors import BadInput, Conflict, NotFound
from bisectrix.store.database import Store, now
from bisectrix.store.tables import JobRow

TOKEN_PREFIX = "bx_"
SESSION_LIFE = timedelta(days=30)
_CODE_LIFE = timedelta(days=1)
# A code is stored as a session whose hash starts with this, so that no cookie can match it.
_CODE = "code:"


class Caller(NamedTuple):
    """Whose token it is, and what it may do."""

    name: str
    own_jobs_only: bool
    csrf: str = ""  # a session's key for its forms. No browser sends a token by itself.


class TokenRow(SQLModel, table=True):
    __tablename__ = "token"

    hash: str = Field(primary_key=True)
    name: str = Field(index=True)
    created_at: datetime
    revoked_at: datetime | None = None
    own_jobs_only: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})


class SessionRow(SQLModel, table=True):
    __tablename__ = "session"

    hash: str = Field(primary_key=True)
    token_hash: str = Field(foreign_key="token.hash", ondelete="CASCADE")
    expires_at: datetime


# Built once, since every write runs it.
_HOLDERS = select(TokenRow.name, TokenRow.own_jobs_only)
_HOLDER = _HOLDERS.where(TokenRow.hash == bindparam("hash"), col(TokenRow.revoked_at).is_(None))


class TokenStore(Store):
    def create(self, name: str, *, admin: bool = False) -> str:
        if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
            raise BadInput(
                f"{name[:80]!r} is not a token's name. Use up to 64 letters, digits and . @ - _.",
                "name",
            )
        secret = TOKEN_PREFIX + secrets.token_hex(24)
        with self._database.write(durable=True) as session:
            if _live(session, name):
                raise Conflict(f"There is a token named {name}. Revoke it, or use another name.")
            session.add(
                TokenRow(hash=_hash(secret), name=name, created_at=now(), own_jobs_only=not admin)
            )
        return secret

    def all(self) -> Sequence[TokenRow]:
        return self._rows(select(TokenRow).order_by(col(TokenRow.created_at)))

    def revoke(self, name: str) -> None:
        """Its sessions end with it."""
        with self._database.write(durable=True) as session:
            if not (row := _live(session, name)):
                raise NotFound(f"There is no token {name[:80]!r}. `bisectrix token list` has them.")
            row.revoked_at = now()
            session.exec(delete(SessionRow).where(col(SessionRow.token_hash) == row.hash))

    def holder_of(self, secret: str) -> Caller | None:
        with self._database.read() as session:
            found = session.connection().execute(_HOLDER, {"hash": _hash(secret)}).first()
        return Caller(*found) if found else None

    def holder_of_session(self, key: str) -> Caller | None:
        query = _HOLDERS.join(SessionRow)
        query = query.where(SessionRow.hash == _hash(key), SessionRow.expires_at > now())
        with self._database.read() as session:
            found = session.exec(query).first()
        csrf = hmac.new(key.encode(), b"csrf", "sha256").hexdigest()
        return Caller(*found, csrf) if found else None

    def is_anothers_job(self, name: str, job_id: str) -> bool:
        """A command's job has no owner, and counts as another's."""
        others = select(JobRow.id).where(col(JobRow.owner).is_distinct_from(name))
        return bool(self._rows(others.where(JobRow.id == job_id)))

    def open_session(self, secret: str) -> str | None:
        """The session's own secret, or None if that is no token."""
        with self._database.write() as session:
            token = session.get(TokenRow, _hash(secret))
            return _add_session(session, token.hash) if token and not token.revoked_at else None

    def create_code(self, secret: str) -> str:
        """A code that opens one session of this token. Unlike the token, it can go in a link."""
        with self._database.write(durable=True) as session:
            return _add_session(session, _hash(secret), _CODE_LIFE, _CODE)

    def use_code(self, code: str) -> str | None:
        """As `open_session`. None if the code is wrong, used or too old."""
        with self._database.write(durable=True) as session:
            row = session.get(SessionRow, _CODE + _hash(code))
            if not row or row.expires_at < now():
                return None
            session.delete(row)
            return _add_session(session, row.token_hash)

    def close_session(self, key: str) -> None:
        self._execute(delete(SessionRow).where(col(SessionRow.hash) == _hash(key)))


def _add_session(
    session: Session, token_hash: str, life: timedelta = SESSION_LIFE, kind: str = ""
) -> str:
    key = secrets.token_hex(24)
    session.exec(delete(SessionRow).where(col(SessionRow.expires_at) < now()))
    session.add(SessionRow(hash=kind + _hash(key), token_hash=token_hash, expires_at=now() + life))
    return key


def _live(session: Session, name: str) -> TokenRow | None:
    query = select(TokenRow).where(TokenRow.name == name, col(TokenRow.revoked_at).is_(None))
    return session.exec(query).first()


def _hash(secret: str) -> str:
    """The secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
