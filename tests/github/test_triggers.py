import pytest

from bisectrix import background
from bisectrix.model.job import State
from bisectrix.store.issues import IssueStore
from tests.github.samples import commented, labeled
from tests.support.github import payload
from tests.support.widget import REPORT

LATER = "2025-06-01T00:00:00Z"


def test_only_people_who_may_write_can_command(rig):
    senders = {"reader": False, "stranger": False, "maintainer": True, "owner": True}
    for number, (sender, obeyed) in enumerate(senders.items(), 1):
        claim = {"author_association": "OWNER"}
        rig.deliver(commented(sender=sender, number=number, issue=claim))
        assert len(rig.github.said(number)) == obeyed
    rig.deliver(commented("/bisect --nonsense", sender="reader", number=9))
    assert len(rig.all_jobs()) == 2 and not rig.github.said(9)


def test_the_job_is_the_report_with_the_commands_options(rig):
    rig.deliver(commented("/bisect --python 3.12 --timeout 5"))
    (job,) = rig.all_jobs()
    assert (job.package, job.request.good, job.request.bad) == ("widget", "1.0", "1.1")
    assert (job.request.python, job.request.timeout) == ("3.12", 5)
    assert (job.title, job.source_url) == ("It broke", "https://github.com/acme/widget/issues/1")
    assert f"(https://bisectrix.example/jobs/{job.id})" in rig.github.said()[0]


def test_a_reproducer_in_the_command_wins(rig):
    rig.deliver(commented("/bisect\n\n```python\nimport widget\nwidget.smaller()\n```"))
    assert "widget.smaller()" in rig.all_jobs()[0].request.script


def test_a_new_command_supersedes_the_running_job(rig):
    rig.deliver(labeled())
    rig.deliver(commented("/bisect --timeout 5"))
    first, second = rig.all_jobs()
    assert (first.state, second.state) == (State.CANCELLED, State.QUEUED)
    (text,) = rig.github.said()
    assert second.id in text and first.id not in text


def test_an_issue_opened_with_the_label_is_one_job(rig):
    rig.deliver(payload("opened", REPORT, issue={"labels": [{"name": "bisect"}]}))
    rig.answer("Fails from 1.1.")
    rig.deliver(labeled())
    assert len(rig.all_jobs()) == 1
    rig.deliver(commented())
    assert len(rig.all_jobs()) == 2


def test_deliveries_out_of_order_leave_the_later_one_in_force(rig):
    rig.deliver(commented("/bisect --timeout 9", at=LATER))
    rig.deliver(commented("/bisect --timeout 5"))
    rig.deliver(payload("closed", REPORT))
    assert [job.request.timeout for job in rig.all_jobs()] == [9]
    assert not IssueStore(rig.app.database).get("5#1").closed


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (commented("/bisect --pakage widget"), "Did you mean --package?"),
        (commented("/bisect --index elsewhere"), "operator's setting"),
        (commented("/bisect --package absent"), "absent"),
        (labeled("x" * (1 << 20) + "x"), "1 MB"),
    ],
    ids=["misspelt", "setting", "package", "large"],
)
def test_a_mistake_is_explained_until_it_is_corrected(rig, data, words):
    rig.deliver(data)
    (text,) = rig.github.said()
    assert words in text.splitlines()[0] and not rig.all_jobs()
    rig.deliver(commented())
    (text,) = rig.github.said()
    assert words not in text and rig.all_jobs()[0].id in text


def test_a_mistake_keeps_the_answer_and_mentions_no_one(rig):
    rig.deliver(labeled())
    rig.answer("Fails from 1.1.")
    rig.deliver(commented("/bisect --good '` @someone #12'"))
    (text,) = rig.github.said()
    assert "Fails from 1.1." in text.splitlines()[0]
    (notice,) = [line for line in text.splitlines() if "@someone" in line]
    assert notice.count("``") == 2 and "@someone" in notice.split("``")[1]


def test_an_edit_is_read_only_while_the_report_cannot_be_run(rig):
    rig.start(github_auto="*")
    rig.deliver(payload("opened", None))
    assert rig.all_jobs()[0].request.reported.why_not
    rig.deliver(payload("edited", REPORT))
    rig.deliver(payload("edited", REPORT.replace("total", "other")))
    _, second = rig.all_jobs()
    assert "widget.total" in second.request.script


def test_an_issue_that_must_wait_keeps_its_order_and_holds_up_no_other(rig, monkeypatch):
    monkeypatch.setattr(background, "_FIRST_RETRY_SECONDS", 1000)
    rig.github.fail("GET", "permission", 503)
    for data in (commented("/bisect --timeout 5"), commented("/bisect --timeout 9")):
        rig.deliver(data)
    rig.deliver(labeled(number=2))
    assert [job.request.timeout for job in rig.all_jobs()] == [None]
    rig.start().turn()
    assert [job.request.timeout for job in rig.all_jobs()] == [None, 5, 9]


def test_a_retry_that_falls_due_within_a_round_is_not_overtaken(rig):
    rig.github.fail("GET", "permission", 503)
    for seconds in (5, 9):
        rig.post(commented(f"/bisect --timeout {seconds}"))
    rig.turn(2)
    assert [job.request.timeout for job in rig.all_jobs()] == [5, 9]


def test_a_full_queue_delays_a_delivery_and_does_not_lose_it(rig):
    rig.start(max_queued=1)
    rig.deliver(labeled())
    rig.deliver(labeled(number=2))
    assert len(rig.all_jobs()) == 1
    rig.answer("Fails from 1.1.")
    assert len(rig.all_jobs()) == 2 and rig.github.said(2)


def test_a_crash_after_the_submission_makes_no_second_job(rig, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(IssueStore, "ask", die)
        rig.deliver(labeled())
    rig.start().turn()
    (job,) = rig.all_jobs()
    assert job.id in rig.github.said()[0]


def test_a_transferred_issue_is_followed(rig, github):
    rig.deliver(labeled())
    github.transfer("acme/gadget", 9)
    there = {"id": 6, "full_name": "acme/gadget"}
    changes = {"new_issue": payload("opened", "", number=9)["issue"], "new_repository": there}
    rig.deliver(payload("transferred", "", changes=changes))
    rig.answer("It fails from 1.1.")
    [comment] = github.said(9)
    assert "It fails from 1.1." in comment and rig.outbox.undelivered() == []
    issues = IssueStore(rig.app.database)
    assert (issues.get("6#9").closed, issues.get("5#1").job_id) == (False, None)  # still watched
    rig.jobs.delete(rig.all_jobs()[0].id)
    rig.turn()
    assert github.said(9) == []
