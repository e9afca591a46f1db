"""What the views read out of a finding's sentences gets fields of its own. The sentences stay."""

import json
import re
from typing import Any

from alembic import op

revision = "0015"
down_revision = "0014"

_REQUEST = re.compile(r"Ask (?:the reporter )?for (?!it\b)((?:[^.]|\.(?=\S))+)\.")
_WRONG_OUTPUT = re.compile(r"The script prints (.+?)(?: in place of (.+))?")


def upgrade() -> None:
    sql = op.get_bind().exec_driver_sql
    for table, column, change in (
        ("job", "options", _of_options),
        ("job", "finding", _of_finding),
        ("job", "earlier_finding", _of_finding),
        ("watch", "finding", _of_finding),
    ):
        for row in sql(f"SELECT rowid FROM {table} WHERE {column} != 'null'").scalars().all():
            text = sql(f"SELECT {column} FROM {table} WHERE rowid = ?", (row,)).scalar_one()
            change(stored := json.loads(text))
            sql(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (json.dumps(stored), row))


def _of_options(options: dict[str, Any]) -> None:
    if (reported := options.get("reported")) and reported.get("why_not"):
        _add_question(reported, reported["why_not"])


def _of_finding(finding: dict[str, Any]) -> None:
    if finding["kind"] == "inconclusive":
        _add_question(finding, finding["summary"])
    finding["is_from_first_release"] = finding["summary"].startswith("Never worked")
    if outputs := _WRONG_OUTPUT.fullmatch(finding.get("symptom") or ""):
        finding["wrong_output"], finding["expected_output"] = outputs.groups("")
    for stretch in finding.get("timeline", ()):
        verb, _, rest = stretch["outcome"].partition(" ")
        stretch["printed"] = rest if verb == "Prints" and rest not in ("nothing", "less") else ""
        stretch["is_error"] = verb not in ("Passes", "Prints", "Raises", "Takes")


def _add_question(owner: dict[str, Any], text: str) -> None:
    """Each "Ask for ..." of the text becomes a question."""
    if wanted := _REQUEST.findall(text):
        asked = " ".join(f"Could you post {one.replace(', or for ', ', or ')}?" for one in wanted)
        owner["question"] = owner.get("question") or asked
