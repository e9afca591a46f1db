"""The reporter's edits and replies, labels, and a quiet bot."""

import pytest

from bisectrix.github.client import GitHubClient
from bisectrix.model.errors import BadInput
from bisectrix.model.job import State
from bisectrix.settings import load_settings
from tests.github.samples import commented, labeled
from tests.support.github import payload
from tests.support.widget import REPORT

ASKS = {"kind": "inconclusive", "summary": "It did not show.", "question": "Which release?"}
FIXED = {
    "kind": "regression",
    "summary": "It fails on 1.0.",
    "fixed_in": "1.2",
    "timeline": [{"first": "1.2", "last": "1.2", "verdict": "pass", "outcome": "Passes"}],
}
NO_CODE = "widget gives the wrong total."


def end(rig, finding):
    job = rig.all_jobs()[-1]
    rig.jobs.store.start(job.id)
    rig.jobs.store.finish(job.id, State.DONE, finding=finding, releases=["1.0", "1.2"])
    rig.turn()


def reply(text, body=NO_CODE, **more):
    return commented(text, body, **{"sender": "reporter"} | more)


def test_a_reply_to_a_question_starts_it_again_with_the_maintainers_options(rig):
    rig.deliver(commented("/bisect --timeout 7", NO_CODE))
    end(rig, ASKS)
    assert "Reply here or edit the report" in rig.github.said()[0]
    rig.deliver(reply(REPORT, sender="bystander"))
    assert len(rig.all_jobs()) == 1
    rig.deliver(reply(f"> It did not show.\r\n> KeyError: quoted\r\n\r\n{REPORT}"))
    _, second = rig.all_jobs()
    assert "widget.total" in second.request.script and second.request.timeout == 7
    assert "quoted" not in second.request.model_dump_json()
    (text,) = rig.github.said()
    assert second.id in text


def test_earlier_replies_still_count_and_others_comments_do_not(rig):
    rig.deliver(labeled(NO_CODE))
    end(rig, ASKS)
    rig.github.add_comment(REPORT.partition("\n")[2], {"login": "reporter"})
    rig.github.add_comment("```python\nimport widget\nwidget.other()\n```", {"login": "bystander"})
    rig.deliver(reply("I use widget 1.1.", issue={"comments": 4}))
    request = rig.all_jobs()[-1].request
    assert "widget.total" in request.script and request.bad == "1.1"
    assert "widget.other" not in request.model_dump_json()


def test_an_edit_during_a_job_counts_only_if_that_ends_with_a_question(rig):
    for number, (finding, jobs) in enumerate([(ASKS, 2), (FIXED, 3)], 1):
        rig.deliver(labeled(number=number))
        rig.deliver(payload("edited", REPORT.replace("[1, 2]", "[2, 1]"), number=number))
        end(rig, finding)
        assert len(rig.all_jobs()) == jobs
    assert "[2, 1]" in rig.all_jobs()[1].request.script


def test_an_issue_that_is_closed_or_was_never_triaged_is_left_alone(rig):
    rig.deliver(reply(REPORT, number=2))
    rig.deliver(labeled(NO_CODE))
    end(rig, ASKS)
    rig.deliver(reply(REPORT, issue={"state": "closed"}))
    assert len(rig.all_jobs()) == 1 and not rig.github.said(2)


def test_labels_follow_the_answer_and_a_persons_stay(rig):
    rig.start(github_labels="needs_information=needs info, fixed=can close,regression=regression")
    rig.github.labels[1] = ["regression"]
    rig.deliver(labeled(NO_CODE))
    end(rig, ASKS)
    assert rig.github.labels[1] == ["needs info", "regression"]
    rig.deliver(reply(REPORT.partition("\n")[2]))
    rig.github.fail("POST", "labels", 502)
    end(rig, FIXED)
    rig.turn()
    assert rig.github.labels[1] == ["can close", "regression"]
    rig.deliver(commented("/bisect --timeout 5"))
    end(rig, {"kind": "inconclusive", "summary": "No release could be run."})
    assert rig.github.labels[1] == ["regression"]


def test_labels_that_cannot_work_are_refused(rig):
    with pytest.raises(BadInput, match="still_fails"):
        load_settings(github_labels="broken=bug")
    with pytest.raises(BadInput, match="starts the bot"):
        GitHubClient(load_settings(github_labels="fixed=Bisect"))


def test_a_quiet_bot_posts_only_answers_and_replies_to_commands(rig):
    rig.start(github_quiet=True).deliver(labeled(NO_CODE))
    rig.progress("Looking for the bug")
    end(rig, ASKS)
    rig.deliver(labeled("x" * (1 << 20) + "x", number=2))
    assert not rig.github.writes()
    rig.deliver(reply(REPORT.partition("\n")[2]))
    end(rig, FIXED)
    assert "this can be closed" in rig.github.said()[0] and rig.github.writes() == ["POST"]
    rig.deliver(commented("/bisect --nonsense", number=3))
    assert "--nonsense" in rig.github.said(3)[0]
