"""In real Chromium: nothing typed, attached or clicked is lost, and a stale page says so."""

import re

import pytest
from playwright.sync_api import expect

from tests.http.forms import REPORT
from tests.http.seeded import seed
from tests.http.toy import QUICK, SCRIPT, fresh, on
from tests.support.notebooks import zipped
from tests.support.service import Service
from tests.support.wheels import build_wheel

pytestmark = [pytest.mark.browser, pytest.mark.bubblewrap]
READS_FILE = "import toy\nassert open('data.csv').read() == 'kept'\n"
SLEEPS = "import time, toy\ntime.sleep(99)\n"
ON_A_GPU = """On toy 1.3:

```python
import toy, torch
toy.check(torch.ones(2, device="cuda"))
```

```
ValueError: wrong
```
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def box(page):
    return page.get_by_label("Bug report or script")


def attach(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_label("Files", exact=True).set_input_files(file)


def option(page, label):
    """With the folds around it opened."""
    field = page.get_by_label(label, exact=True)
    for fold in page.locator("details:not([open])").filter(has=field).element_handles():
        fold.query_selector("summary").click()
    return field


def review(page):
    with page.expect_navigation():
        press(page, "Review")


def started(page, site):
    """The request of the job that Start makes, which is cancelled."""
    with page.expect_navigation():
        press(page, "Start")
    assert "/jobs/" in page.url, page.locator(".error, .notice").all_inner_texts()
    job_id = page.url.rpartition("/")[2]
    return site.client.post(f"/api/v1/jobs/{job_id}/cancel").json()["request"]


def fill_in(page):
    page.goto("/new")
    box(page).fill(READS_FILE)
    option(page, "Kind of job").select_option("grid")
    option(page, "Releases").fill("1.2")
    option(page, "Python").fill("3.11")
    attach(page, "data.csv", b"kept")


def sign_in(page, token):
    page.get_by_label("Token", exact=True).fill(token)
    press(page, "Sign in")


def expect_a_pass(page):
    expect(page.get_by_role("heading", level=1)).to_contain_text(": 1 pass")


def test_signing_in_and_reviewing_keep_the_text_and_the_files(open_page, site):
    page = open_page(signed_in=False)
    fill_in(page)
    page.get_by_role("banner").get_by_role("link", name="Sign in").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong or revoked.")
    sign_in(page, site.token)
    expect(page.locator("#preview")).to_contain_text("Beside it: data.csv")
    review(page)
    expect(page.get_by_label("Keep data.csv")).to_be_checked()
    page.context.clear_cookies()
    press(page, "Start")
    sign_in(page, site.token)
    expect_a_pass(page)


def test_without_javascript_a_form_outlasts_the_end_of_its_session(open_page, site):
    page = open_page(java_script_enabled=False)
    fill_in(page)
    page.context.new_page().goto(site.sign_in_link())
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("Nothing has started")
    page.context.clear_cookies()
    press(page, "Start")
    sign_in(page, site.token)
    press(page, "Start")
    expect_a_pass(page)


def test_the_text_outlasts_a_sign_in_link_a_reload_and_back_but_not_signing_out(open_page, site):
    page = open_page(signed_in=False)
    page.goto("/new")
    box(page).fill(REPORT)
    page.goto(f"{site.sign_in_link()}&next=/new")
    page.reload()
    review(page)
    review(page)
    draft = page.url
    for _ in range(2):
        assert page.go_back().request.method == "GET"
        expect(box(page)).to_have_value(REPORT)
    page.goto("/runners")
    page.goto("/new")
    expect(box(page)).to_have_value("")

    page.goto(draft)
    with page.expect_navigation():
        press(page, "Sign out")
    page.go_back()
    page.reload()
    sign_in(page, site.token)
    expect(page.get_by_role("alert")).to_contain_text("no longer kept")
    expect(box(page)).to_have_value("")


def test_the_preview_refuses_a_repository_and_a_corrected_field_loses_its_error(open_page):
    page = open_page()
    page.goto("/new")
    expect(page.locator("main button:visible")).to_have_text(["Start"])
    box(page).fill(SCRIPT)
    option(page, "Repository").fill("https://else.test/toy")
    expect(page.locator("#preview")).to_contain_text("this service's hosts")
    review(page)
    expect(option(page, "Repository")).to_have_attribute("aria-invalid", "true")
    option(page, "Repository").fill("")
    expect(page.locator("#preview")).to_contain_text("8 releases of toy")
    expect(page.locator("[aria-invalid], .error:not(:empty)")).to_have_count(0)


def test_correcting_only_the_symptom_leaves_a_crlf_file_as_it_was(open_page, site):
    page = open_page()
    page.goto("/new")
    code = "import toy\nprint(open('rows.txt', 'rb').read().count(b'\\r') * toy.ANSWER)"
    box(page).fill(f"On toy 1.3 this is wrong:\n\n```python\n{code}\n```\n")
    attach(page, "rows.txt", b"a\r\nb\r\n")
    review(page)
    option(page, "What counts as the bug").select_option("output")
    option(page, "With the bug").fill("82")
    option(page, "Releases").fill(">=1.2,<=1.3")
    option(page, "Python").fill("3.11")
    option(page, "Stop at").select_option("first-bad")
    option(page, "Title").fill("Clicked twice")
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator(".strip .first-bad")).to_contain_text("1.3")
    assert len(site.client.get("/api/v1/jobs", params={"q": "Clicked twice"}).json()["jobs"]) == 1


@pytest.mark.parametrize("second", ["bug.zip", "corrected.zip"])
def test_a_corrected_archive_replaces_the_one_that_was_reviewed(open_page, site, second):
    page = open_page()
    page.goto("/new")
    attach(page, "bug.zip", zipped({"bug/main.py": READS_FILE, "bug/data.csv": "old"}))
    review(page)
    attach(page, second, zipped({"bug/main.py": f"{READS_FILE}# 2\n", "bug/data.csv": "new"}))
    request = started(page, site)
    assert (request["script"], request["files"]) == (f"{READS_FILE}# 2\n", {"data.csv": "new"})


def test_a_correction_does_not_outlast_its_report(open_page, site):
    page = open_page()
    page.goto("/new/report")
    box(page).fill(REPORT)
    review(page)
    option(page, "The script").fill("import toy\nprint('for the first report')")
    expect(page.locator("#preview")).to_contain_text("Only the script that you edited")
    box(page).fill(f"A word more. {REPORT}")
    review(page)
    expect(option(page, "The script")).to_have_value(re.compile("for the first report"))
    box(page).fill("On toy 1.4:\n\n```python\nimport toy\nprint('second')\n```\n")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("nothing has started")
    request = started(page, site)
    assert (request["script"], request["bad"]) == ("import toy\nprint('second')\n", "1.4")


def test_a_cuda_report_is_tried_on_the_cpu_and_can_be_corrected_to_it(open_page, site):
    page = open_page()
    page.goto("/new")
    box(page).fill(ON_A_GPU)
    option(page, "Package").fill("toy")
    review(page)
    expect(page.locator("#preview")).to_contain_text("8 releases of toy")
    assert "No runner can" not in page.locator("#preview").inner_text()
    option(page, "The script").fill(SCRIPT)
    option(page, "What counts as the bug").select_option("none")
    request = started(page, site)
    [reading] = request["reported"]["readings"]
    assert [request["gpus"], reading["gpus"], reading["quote"]] == [None, None, None]
    assert request["reported"]["passages"] == []


def test_running_again_obeys_a_changed_header_and_leaves_out_a_file(open_page, site):
    script = f'# /// script\n# [tool.bisectrix]\n# range = "==1.2"\n# ///\n{SCRIPT}'
    job_id = site.submit(script, files={"a.txt": "a", "b.txt": "b"}, timeout=9)
    site.client.post(f"/api/v1/jobs/{job_id}/cancel")
    page = open_page()
    page.goto(f"/jobs/{job_id}")
    page.get_by_role("link", name="Edit and run again").click()
    box(page).fill(script.replace("==1.2", ">=1.6"))
    page.get_by_label("Keep a.txt").uncheck()
    review(page)
    request = started(page, site)
    assert [request[one] for one in ("range", "files", "timeout")] == [">=1.6", {"b.txt": "b"}, 9]


def test_files_over_the_limit_are_refused_before_the_form_leaves(open_page, tmp_path):
    page = open_page()
    page.goto("/new")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(521 << 20)
    files = page.get_by_label("Files", exact=True)
    files.set_input_files(tmp_path / "large")
    assert "over 520 MB" in files.evaluate("input => input.validationMessage")


def test_a_fix_is_checked_and_an_experiment_says_why_it_has_no_export(
    open_page, bisected, tmp_path
):
    page, job = open_page(), f"/jobs/{bisected['id']}"
    page.goto(job)
    page.get_by_role("link", name="Check a fix").click()
    press(page, "Check it")
    expect(page.get_by_role("alert")).to_contain_text("Give either a wheel or a branch")
    for answer, (colour, said) in {41: ("fail", "not fixed"), 42: ("pass", "✓ fixed")}.items():
        wheel = build_wheel(tmp_path, "toy", f"1.5.post{answer}", f"ANSWER = {answer}")
        page.get_by_label("A wheel").set_input_files(wheel)
        press(page, "Check it")
        expect(page.locator(f".eyebrow .pill.{colour}")).to_contain_text(said)
        check = page.url
        page.goto(f"/new?from={check.rpartition('/')[2]}")  # never a plain bisection
        expect(page.get_by_role("heading", level=1)).to_have_text("Check a fix")

    page.goto(check)
    page.get_by_role("link", name=bisected["title"]).click()
    page.locator("#checks").get_by_role("link", name=wheel.name).click()
    page.get_by_role("link", name="replaced by the build").click()
    expect(page.get_by_text("cannot be exported")).to_be_visible()
    expect(page.get_by_role("link", name="Export Dockerfile")).to_have_count(0)
    page.goto(f"{page.url}/export")
    expect(page.get_by_role("alert")).to_contain_text("not published")


def test_a_cancel_keeps_the_answer_so_far_and_an_overrule_is_named_in_it(open_page, site):
    waits_on_swapped_code = """\
import importlib.metadata, time, toy
if (importlib.metadata.version("toy") == "1.3") != (toy.ANSWER == 41):
    time.sleep(99)
assert toy.ANSWER == 42
"""
    job_id = site.submit(fresh(waits_on_swapped_code), **QUICK | {"stop_at": None})
    page = open_page()
    page.goto(f"/jobs/{job_id}")
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_contain_text("So far: Passes on toy 1.2, fails from 1.3")
    press(page, "Cancel")
    expect(heading).to_have_text(re.compile(r"^Passes on toy 1\.2, fails from 1\.3.* cancelled"))

    page.get_by_role("link", name="toy 1.3: fail").click()
    press(page, "Set to pass")
    expect(heading).to_contain_text("showed the bug on toy 1.3, but a person has overruled")


def test_a_cancel_after_an_overrule_brings_back_the_earlier_answer(open_page, database):
    job_id = seed(
        database, SLEEPS.replace("toy", "cog"), "pf", package="cog", finding={"first_bad": "2"}
    )
    page = open_page()
    page.goto(f"/jobs/{job_id}/cells/1")
    heading = page.get_by_role("heading", level=1)
    for button in ("Set to different error", "Finish the search"):
        press(page, button)
        press(page, "Cancel")
        expect(heading).to_have_text(
            "Found. This is the earlier answer: the new search was cancelled."
        )


def test_a_finished_job_offers_its_shortest_script(open_page, site):
    job = site.run(fresh("import toy\nunused = 1\nassert toy.ANSWER == 42\n"), **QUICK)
    page = open_page()
    page.goto(f"/jobs/{job['id']}")
    press(page, "Shortest script")
    expect(page.locator("#shortest .source")).to_have_text("import toy assert toy.ANSWER == 42")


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
