"""GitHub's deliveries: kept whole until they are dealt with, then by id alone."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Index, delete, text, update
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Field, SQLModel, col, select

from bisectrix.store.database import Store, now
from bisectrix.store.tables import json_column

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
    received_at: datetime = Field(index=True)


class DeliveryStore(Store):
    def add(self, delivery_id: str, issue_key: str, event: dict[str, Any]) -> bool:
        """False if it has come before."""
        row = insert(DeliveryRow).values(
            id=delivery_id, issue_key=issue_key, event=event, received_at=now()
        )
        with self._database.write(durable=True) as session:
            return session.exec(row.on_conflict_do_nothing()).rowcount == 1

    def has(self, delivery_id: str) -> bool:
        return bool(self._rows(select(DeliveryRow.id).where(DeliveryRow.id == delivery_id)))

    def waiting(self) -> Sequence[tuple[str, str]]:
        """The id and the issue's key of each, oldest first."""
        query = select(DeliveryRow.id, DeliveryRow.issue_key).order_by(col(DeliveryRow.number))
        with self._database.read() as session:
            return session.exec(query.where(col(DeliveryRow.event).is_not(None))).all()

    def event(self, delivery_id: str) -> dict[str, Any] | None:
        return self._rows(select(DeliveryRow).where(DeliveryRow.id == delivery_id))[0].event

    def finish(self, delivery_id: str) -> None:
        """Its text goes, so that deleting a job leaves no copy of the report."""
        this = update(DeliveryRow).where(col(DeliveryRow.id) == delivery_id)
        old = delete(DeliveryRow).where(col(DeliveryRow.received_at) < now() - _REMEMBERED)
        self._execute(this.values(event=None), old.where(col(DeliveryRow.event).is_(None)))
