"""The pages in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.http.toy import SCRIPT, fresh

pytestmark = [pytest.mark.browser, pytest.mark.bubblewrap]


def test_submit_a_script_watch_it_finish_and_open_a_log_and_the_grid(open_page):
    page = open_page(permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="New job").first.click()
    page.get_by_label("Bug report or script").fill(fresh(f'"""Seen in a browser."""\n{SCRIPT}'))
    expect(page.locator("#preview")).to_contain_text("8 releases of toy")
    page.get_by_text("Options", exact=True).click()
    page.get_by_text("Platform", exact=True).click()
    page.get_by_label("Python", exact=True).fill("3.11")
    page.get_by_role("button", name="Start").click()

    summary = "Passes on toy 1.2, fails from 1.3, fixed in 1.6."
    expect(page.get_by_role("heading", level=1)).to_have_text(summary)
    expect(page.locator(".strip .first-bad")).to_contain_text("1.3")
    expect(page.get_by_role("row", name="cog 1.0 2.0")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_role("link", name="Copy Markdown report").click()
    expect(page.locator("#report")).to_have_text("Copied ✓")
    assert "1.3" in page.evaluate("navigator.clipboard.readText()").splitlines()[0]

    page.get_by_role("link", name="toy 1.3: fail").click()
    expect(page.locator("pre.log").first).to_contain_text("AssertionError: the answer is wrong")

    page.goto("/grid?package=toy")
    page.get_by_label("Affects").select_option("1.3")
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile(r"affects=1\.3"))
    # Another test's job may have shown this bug first, and named it.
    row = page.get_by_role("listitem").filter(has_text="AssertionError: the answer is wrong").first
    expect(row.locator(".chosen")).to_contain_text("✗ 1.3")


def test_on_a_phone_without_javascript(open_page, bisected):
    page = open_page(java_script_enabled=False, viewport={"width": 360, "height": 700})
    job = f"/jobs/{bisected['id']}"
    bugs = (
        f"/bugs/{bisected['bug']}",
        "/grid",
        "/releases/toy/1.3",
        "/upgrade?package=toy&from=1.2&to=1.3",
    )
    for path in (
        "/",
        "/new",
        "/new/report",
        *bugs,
        "/runners",
        "/docs",
        f"{job}/cells/1",
        f"{job}/check",
        job,
    ):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    page.get_by_role("link", name="Edit and run again").click()
    page.get_by_label("Releases", exact=True).fill("newest")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#range-help")).to_contain_text("is not a version range")
    expect(page.get_by_label("Releases", exact=True)).to_be_focused()
    expect(page.get_by_label("Bug report or script")).to_have_value(SCRIPT)
    page.get_by_label("Releases", exact=True).fill("1.2, 1.3")
    page.get_by_label("Package", exact=True).fill("toy")
    page.get_by_label("Kind of job", exact=True).select_option("grid")
    page.get_by_role("button", name="Review").click()
    expect(page.locator("#preview")).to_contain_text("2 tests")
    page.get_by_label("Releases", exact=True).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("2 tests: 1 pass, 1 fail.")
