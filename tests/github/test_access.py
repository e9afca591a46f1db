"""Whom the bot serves, who may read its jobs, and the deliveries that it missed."""

import pytest

from bisectrix.github.reports import fetch, request_for
from tests.github.samples import commented, labeled
from tests.support.github import REPOSITORY, payload
from tests.support.widget import REPORT

PRIVATE = {"id": 5, "full_name": REPOSITORY, "private": True}


def test_only_a_public_repositorys_job_is_public_and_only_while_its_issue_is_there(rig):
    rig.deliver(labeled())
    rig.deliver(labeled(number=2, repository=PRIVATE))
    rig.deliver(labeled(number=3, repository={"id": 5, "full_name": REPOSITORY}))
    assert [job.public for job in rig.all_jobs()] == [True, False, False]
    rig.deliver(payload("deleted", REPORT))
    assert not rig.all_jobs()[0].public


@pytest.mark.parametrize(
    ("is_private", "options", "is_public"),
    [
        (False, {}, True),
        (False, {"hub": ["acme/model"]}, False),
        (True, {}, False),
        (True, {"public": True}, True),
    ],
)
def test_who_may_read_a_triaged_issue(rig, github, is_private, options, is_public):
    github.issues[1], github.is_private = payload("opened", REPORT)["issue"], is_private
    fetched = fetch("https://github.com/acme/widget/issues/1", rig.settings)
    assert request_for(*fetched, options, rig.settings, rig.jobs.keeper).public == is_public


@pytest.mark.parametrize(
    ("owner", "listed", "is_served"),
    [("Acme", [], True), ("someone", [], False), ("someone", ["ACME"], True)],
)
def test_an_app_serves_its_owner_and_the_listed_accounts(
    rig, github, as_app, owner, listed, is_served
):
    github.app_owner = owner
    rig.start(github_accounts=listed, **as_app)
    rig.deliver(labeled())
    rig.deliver(commented("/bisect --nonsense", number=2))
    assert [bool(one) for one in (rig.all_jobs(), github.said(1), github.said(2))] == [
        is_served
    ] * 3


@pytest.mark.parametrize("is_app", [True, False])
def test_missed_deliveries_are_taken_once_and_after_an_outage(rig, github, as_app, is_app):
    github.hook_url = "https://bisectrix.example/webhooks/github"
    rig.start(**as_app if is_app else {})
    github.record_delivery(labeled(number=1), 502, hours_ago=73)
    rig.deliver(labeled(number=2), delivery=github.record_delivery(labeled(number=2), 0))
    github.record_delivery(labeled(number=3), 202, github.record_delivery(labeled(number=3), 502))
    github.record_delivery(labeled(number=4), 502)
    github.record_delivery(commented(number=5), 0)
    github.record_delivery(commented("Thanks.", number=6), 0)
    github.fail("GET", "/deliveries", 503)
    for _ in range(3):
        rig.inbox.catch_up()
        rig.turn()
    rig.start(**as_app if is_app else {}).inbox.catch_up()
    rig.turn()
    assert sorted(job.source_url[-1] for job in rig.all_jobs()) == ["2", "4", "5"]
