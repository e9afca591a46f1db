"""The Action's steps as its two jobs run them, against the stand-in for GitHub."""

import json
import sys
import time
from pathlib import Path

import pytest
import yaml

from tests.github.samples import labeled
from tests.support.actions import run_action, steps_of
from tests.support.github import APP_USER, REPOSITORY
from tests.support.widget import REPORT, publish

ROOT = Path(__file__).parents[2]
POST = ROOT / "action/post"


def test_only_the_job_that_runs_no_script_can_write():
    text = (ROOT / "action/workflow.yml").read_text()
    assert text in (ROOT / "docs/github.md").read_text()
    triage, comment = yaml.safe_load(text)["jobs"].values()
    assert triage["permissions"] == {} and comment["permissions"] == {"issues": "write"}
    assert "token" not in json.dumps(steps_of(ROOT)).lower()
    assert not [step for step in steps_of(POST) if "cache" in step.get("uses", "")]
    assert not [step for step in steps_of(ROOT) + steps_of(POST) if "${{" in step.get("run", "")]


@pytest.mark.bubblewrap
def test_an_issue_gets_one_comment_which_an_edit_updates(tmp_path, github, index, shared_cache):
    publish(index, "1.0 pass, 1.1 fail, 1.2 pass")
    github.installation_tokens["ghs_workflow"] = time.time() + 3600
    for _ in range(100):
        github.add_comment("Me too.\n\n<!-- bisectrix -->", {"login": "stranger", "type": "User"})
    variables = {
        "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
        "GITHUB_API_URL": github.url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "BISECTRIX_INDEX": index.url,
        "BISECTRIX_SANDBOX": "bubblewrap",
        "BISECTRIX_CACHE_BUDGET": "60G",
    }
    (own := tmp_path / "first/bisectrix").mkdir(parents=True)
    shared_cache.mkdir(exist_ok=True)
    (own / "venv").symlink_to(sys.prefix)
    (own / "cache").symlink_to(shared_cache)

    def workflow(body, **inputs):
        event = labeled(body, issue={"title": '"; touch ran; $(touch ran)'})
        (tmp_path / "event.json").write_text(json.dumps(event))
        run_action(ROOT, own.parent, variables, inputs, skipped=["Install Bisectrix"])
        run_action(POST, tmp_path / "second", variables, {"token": "ghs_workflow"})
        return github.said()

    assert workflow("It is broken.", quiet="true") == []
    github.fail("POST", "comments", 502, after=True)
    (asking,) = workflow("It is broken.")
    assert "Could you post a short script" in asking and "Edit the report" in asking
    (answer,) = workflow(REPORT, options="--stop-at release\n--python 3.11")
    assert answer.startswith("**Fixed in 1.2: this can be closed.**")
    assert (tmp_path / "outputs").read_text().endswith("status=fixed\nfixed-in=1.2\n")
    assert [one["user"] for one in github.comments.values()].count(APP_USER) == 1
    assert not [*own.parent.glob("ran"), *own.glob("ran")]
