"""The comment starts with the commit, the function and a short diff, and notifies nobody."""

import re
from datetime import UTC, datetime

from bisectrix.model.job import Job
from bisectrix.report.markdown import markdown


def test_the_change_comes_first_and_a_strangers_text_stays_text():
    commit = {"sha": "a" * 40, "subject": "Thanks @someone, see #3 `x` (#12)", "pull_request": 12}
    commit["pull_request_url"] = "https://github.com/made/up/pull/12"
    diff = "--- a/g.py\n+++ b/g.py\n@@ -1 +1 @@ f\n-```\n+  # why\n+\n" + "+@someone\n" * 50
    change = {"package": "gadget", "old": "1.0", "new": "1.1", "functions": ["g.py:f"]}
    finding = {"kind": "regression", "package": "gadget", "summary": "It fails.", "signature": "E"}
    finding["change"] = change | {"commit": commit, "diff": diff}
    finding["fix"] = change | {"functions": [], "is_compiled": True, "suspects": [commit]}
    job = Job(
        id="j",
        state="done",
        mode="bisect",
        title="",
        created_at=datetime.now(UTC),
        request={"script": "pass"},
        finding=finding,
    )
    text = markdown(job)
    shown = text.partition("<details>")[0]
    order = ["It fails.", "Broke in `aaaaaaaaaaaa`", "g.py:f", "Fixed in compiled code", "````diff"]
    assert sorted(order, key=shown.index) == order and shown.index(order[-1]) < shown.index("`E`")
    assert "-```\n+@someone" in shown and "# why" in text
    assert len(shown.splitlines()) < 25
    outside_code = re.sub(r"(?s)(`+).+?(?<!`)\1(?!`)", "", text)
    assert not re.search(r"[@#]|//github\.com", outside_code)
