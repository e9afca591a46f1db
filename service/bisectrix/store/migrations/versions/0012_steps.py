"""Runs keep their steps, and cells their runs. Reports and symptoms take the judge's form."""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


_JOB = """
SELECT script, options, reproduction FROM job JOIN reproducer ON reproducer.id = reproducer_id
WHERE job.id = ?
"""


def upgrade() -> None:
    op.add_column("run", sa.Column("steps", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("cell", sa.Column("trials", sa.JSON(none_as_null=True), nullable=True))
    sql = op.get_bind().exec_driver_sql
    # A cell's runs were taken to be the latest with its key at the end of its job.
    cells = "SELECT cell.rowid, run_key, runs, finished_at FROM cell JOIN job ON job.id = job_id"
    for row, key, count, ended in sql(cells).all():
        latest = (
            "SELECT trial FROM run WHERE key = ? AND created_at <= ? ORDER BY trial DESC LIMIT ?"
        )
        trials = sorted(sql(latest, (key, ended or "9999-12-31", count)).scalars())
        sql("UPDATE cell SET trials = ? WHERE rowid = ?", (json.dumps(trials), row))
    for job in sql("SELECT id FROM job").scalars().all():
        stored = sql(_JOB, (job,)).one()
        options, reproduction = json.loads(stored[1]), json.loads(stored[2] or "null")
        if options.get("reported") is not None:
            _with_readings(options["reported"], stored[0])
            sql("UPDATE job SET options = ? WHERE id = ?", (json.dumps(options), job))
        if reproduction:
            reproduction["symptom"] = _symptom(reproduction["symptom"])
            sql("UPDATE job SET reproduction = ? WHERE id = ?", (json.dumps(reproduction), job))


def _with_readings(reported: dict[str, Any], script: str) -> None:
    error, repairs = reported.pop("error", None), reported.pop("repairs", [])
    scripts = [script, *reported.pop("alternatives", [])]
    if not reported.get("readings") and not reported.get("why_not"):
        quote = {"kind": "error", "actual": error} if error else None
        reported["readings"] = [{"script": s, "quote": quote, "repairs": repairs} for s in scripts]
    elif error and not reported.get("readings"):
        reported["passages"] = [{"kind": "error", "text": error}]


def _symptom(old: dict[str, Any]) -> dict[str, Any]:
    if old["kind"] == "message":
        name, _, message = old["text"].partition(": ")
        wrong = [f"...{message or name}..."]
        return {"kind": "wrong_output", "steps": [{"wrong": wrong, "printed": old["text"]}]}
    if old["kind"] == "missing_error":
        name = re.search(r"\b[A-Z]\w*(?=:|$)", old["expected"])
        return {"kind": "missing_error", "expected": name[0] if name else ""}
    if old["kind"] != "wrong_output":
        return old
    step = {"wrong": _quotes(old["actual"]), "expected": _quotes(old["expected"])[-1:]}
    return {"kind": "wrong_output", "steps": [step], "is_about_form": True}


def _quotes(text: str) -> list[str]:
    """Three dots stood for any text, also in the middle of a quote."""
    parts = f"\n{text}\n".split("...")
    is_whole = (part.startswith("\n") and part.endswith("\n") for part in parts)
    quotes = zip(map(str.strip, parts), is_whole, strict=True)
    return [part if whole else f"...{part}..." for part, whole in quotes if part]
