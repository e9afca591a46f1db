"""In real Chromium: nothing typed, attached or clicked is lost, and a stale page says so."""

import re

import pytest
from playwright.sync_api import expect

from tests.http.seeded import seed
from tests.http.test_report_form import BODY
from tests.http.toy import SCRIPT, fresh, on
from tests.support.service import Service

pytestmark = [pytest.mark.browser, pytest.mark.bubblewrap]
READS_FILE = "import toy\nassert open('data.csv').read() == 'kept'\n"
FILE = {"name": "data.csv", "mimeType": "text/csv", "buffer": b"kept"}
SLEEPS = "import time, toy\ntime.sleep(99)\n"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill_in(page):
    page.goto("/new")
    page.get_by_label("Script", exact=True).fill(fresh(READS_FILE))
    page.get_by_label("Job", exact=True).select_option("grid")
    page.get_by_label("Releases", exact=True).fill("1.2")
    page.get_by_text("Other axes", exact=True).click()
    page.get_by_label("Python", exact=True).fill("3.11")
    page.get_by_text("Each run", exact=True).click()
    page.get_by_label("Files beside the script").set_input_files(FILE)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def expect_a_pass(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("1 cell: 1 pass.")


def test_signing_in_and_checking_keep_the_text_and_the_files(open_page, site):
    page = open_page(signed_in=False)
    fill_in(page)
    page.get_by_role("banner").get_by_role("link", name="Sign in").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong or revoked.")
    sign_in(page, site.token)
    expect(page.locator("#preview")).to_contain_text("1 cell")
    press(page, "Check")
    expect(page.get_by_label("Keep data.csv")).to_be_checked()
    press(page, "Start")
    expect_a_pass(page)


def test_an_ended_session_and_a_stale_key_lose_nothing(open_page, site):
    page = open_page()
    fill_in(page)
    page.context.clear_cookies()
    press(page, "Start")
    sign_in(page, site.token)
    expect_a_pass(page)

    fill_in(page)
    page.context.new_page().goto(site.sign_in_link())
    press(page, "Start")
    expect_a_pass(page)


def test_without_javascript_the_form_comes_back(open_page, site):
    page = open_page(java_script_enabled=False)
    fill_in(page)
    page.context.new_page().goto(site.sign_in_link())
    press(page, "Start")
    press(page, "Send it again")
    expect_a_pass(page)


def test_the_text_outlasts_a_sign_in_link_and_a_reload_but_not_a_new_start(open_page, site):
    page = open_page(signed_in=False)
    page.goto("/new")
    script = page.get_by_label("Script", exact=True)
    script.fill(SCRIPT)
    page.goto(f"{site.sign_in_link()}&next=/new")
    expect(script).to_have_value(SCRIPT)
    page.reload()
    expect(script).to_have_value(SCRIPT)
    page.goto("/runners")
    page.goto("/new")
    expect(script).to_have_value("")


def test_files_over_the_limit_are_refused_before_the_form_leaves(open_page, tmp_path):
    page = open_page()
    fill_in(page)
    with (tmp_path / "large").open("wb") as file:
        file.truncate(521 << 20)
    files = page.get_by_label("Files beside the script")
    files.set_input_files(tmp_path / "large")
    assert "over 520 MB" in files.evaluate("input => input.validationMessage")


def test_a_report_is_corrected_and_the_edited_reading_alone_runs(open_page, site):
    page = open_page()
    page.goto("/new/report")
    page.get_by_label("Bug report").fill(BODY)
    press(page, "Read the report")
    expect(page.locator("#preview")).to_contain_text("readings will be tried")
    page.get_by_label("Releases").fill(">=1.2,<=1.3")
    page.get_by_label("Python", exact=True).fill("3.11")
    page.locator("#script").fill(fresh("import toy\nprint('it is', toy.ANSWER)\n"))
    page.locator("#symptom").select_option("output")
    page.locator("#actual").fill("it is 41")
    expect(page.locator("#preview")).to_contain_text("Only the edited reading runs")
    page.get_by_role("button", name="Start").dblclick()
    answer = "Passes on toy 1.2, prints the wrong output from 1.3."
    expect(page.get_by_role("heading", level=1)).to_contain_text(answer)
    site.ended(page.url.rpartition("/")[2])  # the page shows an answer before the job ends
    assert len(site.client.get("/api/v1/jobs", params={"q": answer}).json()["jobs"]) == 1


def test_a_click_on_cancel_outlasts_a_refresh(open_page, site):
    script = fresh("import time, toy\ntime.sleep(0.2)\n")
    job = site.submit(
        script, axes={"toy": ["1.2"], "env.N": [*map(str, range(500))]}, python="3.11"
    )
    page = open_page()
    page.goto(f"/jobs/{job}")
    page.get_by_role("button", name="Cancel").hover()
    page.mouse.down()
    for _ in range(2):  # by the second answer with news, the first would have replaced the button
        page.wait_for_event("response", lambda one: "/live" in one.url and one.status == 200)
    page.mouse.up()
    try:
        expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled", timeout=40_000)
    finally:
        site.client.post(f"/api/v1/jobs/{job}/cancel")


def test_the_jobs_are_searched_and_filtered(open_page, database):
    for title in ("A needle", "Some hay"):
        seed(database, title, "pf", package="stack")
    page = open_page(signed_in=False)
    page.goto("/")
    page.get_by_label("Package").select_option("stack")
    page.get_by_label("Search").fill("NEEDLE")
    press(page, "Find")
    expect(page.locator("#jobs .name")).to_have_text(["A needle"])


def test_a_private_service_that_waits_goes_down_and_is_left(
    open_page, tmp_path, shared_cache, toy_index
):
    settings = {"index": toy_index.url, "sandbox": "bubblewrap", "slots": 1, "active_jobs": 1}
    with Service(tmp_path / "home", shared_cache, private=True, **settings) as site:
        job = site.submit(SLEEPS, title="A private title", **on("1.2", "1.3"))
        site.submit(SLEEPS, **on("1.4"))
        page = open_page(site)
        page.goto(f"/jobs/{job}")
        runners = page.context.new_page()
        runners.goto("/runners")
        heading, pool = page.get_by_role("heading", level=1), runners.locator("#pool")
        expect(pool).to_contain_text("1 run waiting for a free slot")
        expect(pool).to_contain_text("Waiting for another job to end")

        site.stop()
        expect(heading).to_have_text("No word from the service.")
        expect(runners.locator("#trouble")).to_contain_text("out of date")
        press(page, "Cancel")
        expect(page.locator("#trouble")).to_contain_text("nothing was sent")
        site.start()
        expect(heading).to_have_text(re.compile("Working on it"))
        expect(runners.locator("#trouble")).to_be_empty()

        site.client.post(f"/api/v1/jobs/{job}/cancel")
        expect(heading).to_contain_text("Cancelled")
        page.goto("/grid")
        press(page, "Sign out")
        expect(heading).to_have_text("Sign in")
        for _ in range(2):
            page.go_back()
            expect(heading).to_have_text("Sign in", timeout=20_000)
        assert page.url.endswith(job) and "A private title" not in page.content()
