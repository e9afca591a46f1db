"""Tokens, sessions, and what a stranger or another site cannot do."""

import re
import subprocess

import httpx
import pytest

from tests.http.seeded import seed
from tests.http.toy import SCRIPT, on
from tests.support.service import BISECTRIX, Service

pytestmark = pytest.mark.bubblewrap
JOB_FORMS = ("cancel", "delete", "expect", "public", "cells/1/overrule")


def browser_of(service):
    return httpx.Client(base_url=service.url, trust_env=False, timeout=100)


def csrf_in(answer):
    return re.search(r'name="csrf" value="(\w+)"', answer.text)[1]


def operations(service):
    for path, methods in service.anonymous.get("/openapi.json").json()["paths"].items():
        for method in methods:
            yield method, path.format(id="0", number=1, bug="0")


def test_every_write_needs_a_token(site):
    writes = [(m, path) for m, path in operations(site) if m != "get" and path.startswith("/api/")]
    assert len(writes) >= 7
    with browser_of(site) as browser:
        browser.get(site.sign_in_link())  # a cookie does not count here
        for method, path in writes:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                answer = browser.request(method, path, headers=headers)
                assert (answer.status_code, answer.json()["status"]) == (401, 401), path
                assert answer.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "path",
    ["/new", "/new/preview", "/logout"] + [f"/jobs/0/{action}" for action in JOB_FORMS],
)
def test_every_form_needs_a_session_and_its_key(site, path):
    assert site.anonymous.post(path).status_code == 401
    with browser_of(site) as browser:
        key = csrf_in(browser.get(site.sign_in_link(), follow_redirects=True))
        assert browser.post(path, data={"csrf": "wrong"}).status_code == 403
        elsewhere = {"Sec-Fetch-Site": "same-site"}
        assert browser.post(path, data={"csrf": key}, headers=elsewhere).status_code == 403
        assert browser.post(path, data={"csrf": key}).status_code not in (401, 403, 500)


def test_the_first_start_prints_a_token_and_a_link_that_signs_in_once(site):
    link = re.search(r"\S+/login\?\w+=(\w+)", site.output)
    operator = re.search(r"bx_\w+", site.output)[0]
    for secret, status in {operator: 404, link[1]: 401}.items():
        headers = {"Authorization": f"Bearer {secret}"}
        assert site.anonymous.post("/api/v1/jobs/0/cancel", headers=headers).status_code == status
    assert link[1] != operator
    as_cookie = {"Cookie": f"bisectrix_session={link[1]}"}
    assert "Sign out" not in site.anonymous.get("/", headers=as_cookie).text
    with browser_of(site) as browser:
        answer = browser.get(link[0])
        assert "has been used" in site.anonymous.get(link[0]).text
        assert (answer.status_code, answer.headers["location"]) == (303, "/")
        assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
        cookie = browser.cookies["bisectrix_session"]
        session = {"Cookie": f"bisectrix_session={cookie}"}
        assert "Sign out" in site.anonymous.get("/", headers=session).text
        browser.post("/logout", data={"csrf": csrf_in(browser.get("/"))})
    assert "Sign out" not in site.anonymous.get("/", headers=session).raise_for_status().text
    stored = b"".join(path.read_bytes() for path in site.home.glob("bisectrix.db*"))
    assert stored and "/login" in site.log
    for secret in (link[1], operator, site.token, cookie):
        assert secret not in site.log
        assert secret.encode() not in stored


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("/grid?q=x", "/grid?q=x"),
        ("//example.org", "/"),
        ("/\\example.org", "/"),
        ("http://a", "/"),
    ],
)
def test_signing_in_leads_back_only_to_this_site(site, asked, given):
    with browser_of(site) as browser:
        answer = browser.post("/login", data={"token": f" {site.token}\n", "next": asked})
    assert answer.headers["location"] == given


def test_a_token_is_made_listed_and_revoked_while_serving(site):
    def token(*arguments):
        command = [BISECTRIX, "token", *arguments]
        return subprocess.check_output(command, env=site.environment, text=True)

    secret = token("create", "brief").removesuffix("\n")
    headers = {"Authorization": f"Bearer {secret}"}
    with browser_of(site) as browser:
        assert "Sign out" in browser.get(site.sign_in_link(secret), follow_redirects=True).text
        assert site.anonymous.post("/api/v1/jobs/0/cancel", headers=headers).status_code == 404
        token("revoke", "brief")
        assert site.anonymous.post("/api/v1/jobs/0/cancel", headers=headers).status_code == 401
        assert "Sign out" not in browser.get("/").text
    listing = token("list")
    assert re.search(r"brief .* revoked", listing)
    assert secret not in listing


def test_a_token_in_an_address_does_not_sign_in(site):
    answer = site.anonymous.get(f"/login?token={site.token}")
    assert answer.status_code == 401 and "set-cookie" not in answer.headers
    assert site.token not in answer.text


def test_the_operator_and_an_admin_may_change_anothers_job(site, database):
    command = [BISECTRIX, "token", "create", "deputy", "--admin"]
    deputy = subprocess.check_output(command, env=site.environment, text=True).strip()
    for secret in (deputy, re.search(r"bx_\w+", site.output)[0]):
        path = f"/api/v1/jobs/{seed(database, 'to delete', 'p', package='gone')}"
        assert site.anonymous.delete(path, headers={"Authorization": f"Bearer {secret}"}).is_success


def test_a_new_token_can_change_only_its_own_jobs(site, bisected):
    command = [BISECTRIX, "token", "create", "bot"]
    secret = subprocess.check_output(command, env=site.environment, text=True).strip()
    headers = {"Authorization": f"Bearer {secret}"}
    own = site.anonymous.post("/api/v1/jobs", json={"script": SCRIPT, **on("1.2")}, headers=headers)
    own = site.ended(own.json()["id"])["id"]
    writes = [(m, path) for m, path in operations(site) if m != "get" and "/jobs/0" in path]
    checks = [write for write in writes if "/verify" in write[1]]  # these make a job of their own
    writes = [write for write in writes if write not in checks]
    writes += [("post", f"/jobs/0/{action}") for action in JOB_FORMS]
    assert len(writes) >= 9
    with browser_of(site) as browser:
        key = {"csrf": csrf_in(browser.get(site.sign_in_link(secret), follow_redirects=True))}

        def status(method, path, job_id):
            path = path.replace("/jobs/0", f"/jobs/{job_id}")
            is_form = not path.startswith("/api/")
            sent = {"data": key} if is_form else {"headers": headers}
            return browser.request(method, path, **sent).status_code

        assert {status(*write, bisected["id"]) for write in writes} == {403}
        assert {status(*check, bisected["id"]) for check in checks} <= {400, 422}
        assert site.job(bisected["id"]) == bisected
        deletes_last = sorted(writes, key=lambda write: "delete" in str(write))
        assert not {status(*write, own) for write in deletes_last} & {401, 403, 500}
    assert site.client.get(f"/api/v1/jobs/{own}").status_code == 404


def test_a_revoked_tokens_event_stream_ends(site):
    headers = {"Authorization": f"Bearer {site.new_token('follower')}"}
    job = f"/api/v1/jobs/{site.submit('import time, toy; time.sleep(100)', **on('1.2'))}"
    try:
        with site.anonymous.stream("GET", f"{job}/events", headers=headers) as stream:
            lines = stream.iter_lines()
            next(lines)
            subprocess.run([BISECTRIX, "token", "revoke", "follower"], env=site.environment)
            assert "event: done" not in list(lines)
    finally:
        site.client.post(f"{job}/cancel")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:80", 200), ("[::1]:8", 200), ("another.example", 400), ("[", 400)],
)
def test_only_our_own_names_are_answered(site, host, status):
    assert site.anonymous.get("/", headers={"Host": host}).status_code == status


def test_a_second_service_on_one_home_says_so(site):
    second = subprocess.run(
        [BISECTRIX, "serve"], env=site.environment, capture_output=True, text=True, timeout=100
    )
    assert second.returncode == 2
    assert "Another service is using" in second.stderr


def test_a_private_service_shows_strangers_nothing(tmp_path, shared_cache, toy_index):
    settings = {"index": toy_index.url, "sandbox": "bubblewrap", "private": True}
    with Service(tmp_path / "home", shared_cache, public_url="https://bx.test", **settings) as site:
        job = f"/jobs/{site.submit(SCRIPT, **on('1.2'))}"
        reads = [path for method, path in operations(site) if method == "get"]
        pages = ["/", "/new", "/new/report", "/grid", "/runners", job]
        for path in {*reads, *pages, f"{job}/live", f"{job}/cells/1", "/releases/toy/1.2"}:
            status = site.anonymous.get(path).status_code
            assert status == (200 if path == "/healthz" else 401), path
        for path in pages:
            assert site.client.get(path, headers={"Host": "bx.test"}).status_code == 200
        assert site.anonymous.get("/static/base.css").status_code == 200
        assert "Secure" in site.anonymous.get(site.sign_in_link()).headers["set-cookie"]
