"""What the views read out of a finding's sentences gets fields of its own."""

import json
import re
from typing import Any

from alembic import op

revision = "0015"
down_revision = "0014"

_REQUEST = re.compile(r" ?Ask (?:the reporter )?for (?!it\b)((?:[^.]|\.(?=\S))+)\.")
_DOUBTED_OUTPUT = re.compile(r"(?<= prints )[^`]+?(?=, which may be right or wrong)")
_WRONG_OUTPUT = re.compile(r"The script prints (.+?)(?: in place of (.+))?")


def upgrade() -> None:
    sql = op.get_bind().exec_driver_sql
    changes = {"options": _of_options, "finding": _of_finding, "earlier_finding": _of_finding}
    for column, change in changes.items():
        for job in sql(f"SELECT id FROM job WHERE {column} != 'null'").scalars().all():
            stored = json.loads(sql(f"SELECT {column} FROM job WHERE id = ?", (job,)).scalar_one())
            change(stored)
            sql(f"UPDATE job SET {column} = ? WHERE id = ?", (json.dumps(stored), job))


def _of_options(options: dict[str, Any]) -> None:
    if (reported := options.get("reported")) and reported.get("why_not"):
        _move_requests(reported, "why_not")


def _of_finding(finding: dict[str, Any]) -> None:
    if finding["kind"] == "inconclusive":
        _move_requests(finding, "summary")
    finding["summary"] = _DOUBTED_OUTPUT.sub(r"`\g<0>`", finding["summary"])
    finding["is_from_first_release"] = finding["summary"].startswith("Never worked")
    if outputs := _WRONG_OUTPUT.fullmatch(finding.get("symptom") or ""):
        finding["wrong_output"], finding["expected_output"] = outputs.groups("")
    for doubt in finding.get("doubts", ()):
        doubt["why"] = _DOUBTED_OUTPUT.sub(r"`\g<0>`", doubt["why"])
    for stretch in finding.get("timeline", ()):
        verb, _, rest = stretch["outcome"].partition(" ")
        stretch["printed"] = rest if verb == "Prints" and rest not in ("nothing", "less") else ""
        stretch["is_error"] = verb not in ("Passes", "Prints", "Raises", "Takes")


def _move_requests(owner: dict[str, Any], field: str) -> None:
    """Each "Ask for ..." of that field becomes a question."""
    text = owner[field]
    if (wanted := _REQUEST.findall(text)) and (rest := _REQUEST.sub("", text).strip()):
        asked = " ".join(f"Could you post {one.replace(', or for ', ', or ')}?" for one in wanted)
        owner[field], owner["question"] = rest, owner.get("question") or asked
