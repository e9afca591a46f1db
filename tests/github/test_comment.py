import time
from types import SimpleNamespace

import pytest

from bisectrix.github import client, outbox
from bisectrix.model.errors import BadInput
from bisectrix.model.job import State
from bisectrix.store.issues import IssueStore
from tests.github.samples import commented, labeled
from tests.support.github import APP_USER, TOKEN_USER, GitHub
from tests.support.widget import REPORT

ANSWER = "Passes on widget 1.0, fails from 1.1."
MARKED = "Earlier.\n\n<!-- bisectrix -->"
STRANGER = {"login": "stranger", "type": "User"}


@pytest.fixture(params=["token", "app"])
def author(request, rig, as_app):
    if request.param == "app":
        rig.start(**as_app)
    return APP_USER if request.param == "app" else TOKEN_USER


@pytest.fixture
def clock(monkeypatch):
    """The client's own, which stands still until a test moves it."""
    clock = SimpleNamespace(now=float(int(time.time())))
    monkeypatch.setattr(client, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_one_comment_follows_the_job(rig, author):
    rig.deliver(labeled())
    rig.progress("Looking for the fix")
    assert "Looking for the fix" in rig.github.said()[0]
    rig.progress("Looking for the fix")
    rig.answer(ANSWER)
    rig.turn()
    (comment,) = rig.github.comments.values()
    assert ANSWER in comment["body"].splitlines()[0] and comment["user"] == author
    assert rig.github.writes() == ["POST", "PATCH", "PATCH"]


def test_progress_is_throttled_and_the_answer_is_not(rig, monkeypatch):
    monkeypatch.setattr(outbox, "_BETWEEN_PROGRESS", 1000)
    rig.deliver(labeled())
    for step in range(5):
        rig.progress(f"Step {step}")
    rig.answer(ANSWER)
    assert rig.github.writes() == ["POST", "PATCH"] and ANSWER in rig.github.said()[0]


def test_an_answer_stays_until_there_is_another(rig):
    rig.deliver(labeled())
    rig.answer(ANSWER)
    (job,) = rig.all_jobs()
    rig.jobs.revise(job.id, {}, None)
    rig.progress("Trying 1.2")
    rig.jobs.store.finish(job.id, State.FAILED, error="The index is down.")
    rig.turn()
    assert ANSWER in rig.github.said()[0]
    rig.jobs.revise(job.id, {}, None)
    rig.answer("Fixed in 1.2.")
    assert "Fixed in 1.2." in rig.github.said()[0]


def test_its_own_comment_is_found_among_pages_of_imitations(rig, author):
    for user in [STRANGER, {"login": "other[bot]", "type": "Bot"}] * 110:
        rig.github.add_comment(MARKED, user)
    rig.github.add_comment("Something else.", author)
    own = rig.github.add_comment(MARKED, author)
    rig.deliver(labeled())
    assert rig.github.writes() == ["PATCH"] and rig.all_jobs()[0].id in own["body"]


def test_a_token_that_cannot_learn_its_name_trusts_no_person(rig):
    rig.github.installation_tokens["ghs_given"] = time.time() + 3600
    rig.github.add_comment(MARKED, STRANGER)
    own = rig.github.add_comment(MARKED, APP_USER)
    rig.start(github_token="ghs_given").deliver(labeled())
    assert rig.github.writes() == ["PATCH"] and own["body"] != MARKED


def test_credentials_follow_no_page_or_redirect_to_another_host(rig, caplog):
    for _ in range(101):
        rig.github.add_comment("Me too.", STRANGER)
    with GitHub() as other:
        rig.github.pages_url = other.url
        rig.deliver(labeled())
        rig.github.fail("GET", "issues/2/comments", 301, {"Location": f"{other.url}/user"})
        rig.deliver(labeled(number=2))
    assert not other.calls and caplog.text.count("not github_api's host") == 2


def test_a_renamed_repository_is_followed(rig):
    there = {"Location": "/api/v3/repos/acme/widget/issues/1/comments"}
    for method, status in {"GET": 301, "POST": 307}.items():
        rig.github.fail(method, "/acme/former/", status, there)
    rig.deliver(labeled(repository={"id": 5, "full_name": "acme/former"}))
    rig.deliver(commented("/bisect --timeout 5"))
    assert len(rig.github.said()) == 1 and rig.all_jobs()[0].state is State.CANCELLED


def test_a_deleted_comment_is_posted_again(rig):
    rig.deliver(labeled())
    rig.github.comments.clear()
    rig.answer(ANSWER)
    (text,) = rig.github.said()
    assert ANSWER in text


@pytest.mark.parametrize("status", [None, 502])
def test_a_post_that_arrived_without_an_answer_is_not_repeated(rig, status):
    rig.github.fail("POST", "comments", status, after=True)
    rig.deliver(labeled())
    rig.answer(ANSWER)
    (text,) = rig.github.said()
    assert ANSWER in text


def test_a_crash_between_the_post_and_the_commit_doubles_nothing(rig, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(IssueStore, "update", die)
        rig.deliver(labeled())
    assert len(rig.github.said()) == 1
    rig.start().answer(ANSWER)
    (text,) = rig.github.said()
    assert ANSWER in text


def test_the_answer_outlasts_an_outage_an_expired_token_and_a_restart(rig):
    rig.deliver(labeled())
    for status in (500, None, 520, 408):
        rig.github.fail("PATCH", "comments", status)
    rig.github.token = "renewed"
    rig.answer(ANSWER)
    rig.turn(5)
    assert rig.outbox.undelivered() == ["acme/widget#1"] and not rig.github.faults
    rig.start(github_token="renewed\n").turn()
    assert ANSWER in rig.github.said()[0] and not rig.outbox.undelivered()


def test_an_apps_token_is_kept_until_it_expires_or_is_revoked(rig, as_app, clock):
    tokens = rig.github.installation_tokens
    rig.start(**as_app).deliver(labeled(installation={"id": 1}))  # since installed anew
    rig.progress("One")
    assert len(tokens) == 1
    tokens.clear()
    rig.progress("Two")
    assert "Two" in rig.github.said()[0] and len(tokens) == 1
    clock.now += 3500
    rig.answer(ANSWER)
    assert ANSWER in rig.github.said()[0] and len(tokens) == 2


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 900}, "API rate limit", 900),
        (429, {"retry-after": 30}, "Slow down", 30),
        (403, {"retry-after": 120, "x-ratelimit-remaining": 7}, "Wait", 120),
        (403, {}, "You have exceeded a secondary rate limit", 60),
    ],
)
def test_nothing_is_sent_while_a_limit_lasts(rig, clock, status, headers, message, seconds):
    rig.deliver(labeled())
    if "x-ratelimit-reset" in headers:
        headers = headers | {"x-ratelimit-reset": int(clock.now) + seconds}
    rig.github.fail("PATCH", "comments", status, headers, message)
    rig.answer(ANSWER)
    sent = len(rig.github.calls)
    clock.now += seconds - 1
    rig.deliver(commented(number=2))
    assert len(rig.github.calls) == sent
    clock.now += 3
    rig.turn()
    assert ANSWER in rig.github.said()[0] and rig.github.said(2)


def test_a_refusal_is_logged_and_not_retried(rig, caplog):
    rig.github.fail("POST", "comments", 403, message="The issue is locked", times=9)
    rig.deliver(labeled())
    rig.progress("One")
    rig.turn(3)
    assert rig.github.writes() == ["POST"] and not rig.outbox.undelivered()
    assert "Gave up on the comment on acme/widget#1" in caplog.text and "locked" in caplog.text
    rig.github.faults.clear()
    rig.answer(ANSWER)
    assert ANSWER in rig.github.said()[0]


def test_a_deleted_job_leaves_no_text_here_or_there(rig):
    rig.deliver(labeled(REPORT.replace("wrong total", "hunter2hunter2")))
    rig.answer("Fails with hunter2hunter2.")
    assert "hunter2" in rig.github.said()[0]
    rig.github.fail("DELETE", "comments", 503)
    rig.jobs.delete(rig.all_jobs()[0].id)
    files = [path for path in rig.settings.home.rglob("*") if path.is_file()]
    assert files and not [path for path in files if b"hunter2" in path.read_bytes()]
    rig.turn(3)
    assert not rig.github.comments and not rig.outbox.undelivered()


def test_deleting_a_superseded_job_drops_the_comments_history(rig):
    rig.deliver(labeled())
    rig.deliver(commented("/bisect --timeout 5"))
    rig.answer(ANSWER)
    rig.jobs.delete(rig.all_jobs()[0].id)
    rig.turn(2)
    (text,) = rig.github.said()
    assert ANSWER in text and rig.github.writes()[-2:] == ["DELETE", "POST"]


def test_settings_that_cannot_work_are_refused_at_the_start(rig, as_app, tmp_path):
    (garbled := tmp_path / "garbled.pem").write_text("not a key")
    cases = {
        "needs both": {"github_app_id": "1"},
        "not a readable": as_app | {"github_private_key": garbled},
        "RSA private key": as_app | {"github_private_key": tmp_path / "absent.pem"},
        "not a web address": {"github_api": "github"},
    }
    for words, changes in cases.items():
        with pytest.raises(BadInput, match=words):
            client.GitHubClient(rig.settings.model_copy(update=changes))
