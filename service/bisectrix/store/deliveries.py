"""GitHub's deliveries: kept whole until they are dealt with, then by id alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Index, delete, text, update
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Field, SQLModel, col, select

from bisectrix.store.columns import json_column, time_column
from bisectrix.store.database import Database, now

_REMEMBERED = timedelta(days=30)  # GitHub redelivers for three days


class DeliveryRow(SQLModel, table=True):
    __tablename__ = "github_delivery"
    __table_args__ = (
        Index("ix_github_delivery_waiting", "number", sqlite_where=text("event IS NOT NULL")),
    )

    number: int | None = Field(default=None, primary_key=True)  # the order of arrival
    id: str = Field(unique=True)
    issue_key: str
    event: dict[str, Any] | None = json_column(nullable=True)
    received_at: datetime = time_column(index=True)


@dataclass(frozen=True)
class Waiting:
    id: str
    issue_key: str


class DeliveryStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, delivery_id: str, issue_key: str, event: dict[str, Any]) -> bool:
        """False if it has come before."""
        row = insert(DeliveryRow).values(
            id=delivery_id, issue_key=issue_key, event=event, received_at=now()
        )
        with self._database.write(durable=True) as session:
            return session.exec(row.on_conflict_do_nothing()).rowcount == 1

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        query = select(DeliveryRow.id, DeliveryRow.issue_key).order_by(col(DeliveryRow.number))
        with self._database.read() as session:
            rows = session.exec(query.where(col(DeliveryRow.event).is_not(None)))
            return [Waiting(*row) for row in rows]

    def event(self, delivery_id: str) -> dict[str, Any] | None:
        with self._database.read() as session:
            query = select(DeliveryRow).where(DeliveryRow.id == delivery_id)
            return session.exec(query).one().event

    def finish(self, delivery_id: str) -> None:
        """Its text goes, so that deleting a job leaves no copy of the report."""
        this = update(DeliveryRow).where(col(DeliveryRow.id) == delivery_id)
        old = delete(DeliveryRow).where(col(DeliveryRow.received_at) < now() - _REMEMBERED)
        with self._database.write() as session:
            session.exec(this.values(event=None))
            session.exec(old.where(col(DeliveryRow.event).is_(None)))
