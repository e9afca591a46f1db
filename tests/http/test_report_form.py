"""A pasted report is corrected before it runs."""

import html

import pytest

from bisectrix.http.pages.report_form import ReportForm
from bisectrix.inputs.beside import Keeper
from bisectrix.model.errors import BadInput
from bisectrix.model.patched import readings_of
from tests.http.test_forms import errors_in

NO_STORE = Keeper(str, 0)
BODY = """\
On toy 1.3:

```python
import toy
for n in range(2):
answer = toy.ANSWER
print(\u201casking\u201d)
assert answer == 42, "wrong"
```

```
AssertionError: wrong
```
"""


def asked(body=BODY, **edits):
    form = ReportForm(body, {}, NO_STORE)
    as_a_browser_sends = {name: text.replace("\n", "\r\n") for name, text in form.fields.items()}
    return form.request_of(as_a_browser_sends | edits)


def test_every_reading_is_tried_until_one_is_edited():
    readings = readings_of(asked())
    assert len(readings) > 1
    of_cog = readings_of(asked(package="cog", bad=""))
    assert [(one.script, one.quote) for one in of_cog] == [(r.script, r.quote) for r in readings]
    assert (asked().bad, asked(bad="").bad, asked(good="1.1").good) == ("1.3", None, "1.1")

    [edited] = readings_of(asked(**{"2-script": "import toy\r\ntoy.run()"}))
    assert (edited.script, edited.quote) == ("import toy\ntoy.run()\n", readings[1].quote)
    [edited] = readings_of(asked(symptom="output", actual="41", expected="42"))
    assert (edited.script, edited.quote.kind) == (readings[0].script, "output")
    assert readings_of(asked(symptom="", actual=""))[0].quote is None


def test_a_report_without_code_runs_once_it_is_given_some():
    with pytest.raises(BadInput) as raised:
        asked("It is broken since toy 1.3.")
    assert raised.value.field == "script"
    request = asked("It is broken since toy 1.3.", script="import toy")
    assert (request.script, request.reported.why_not) == ("import toy\n", None)


@pytest.mark.bubblewrap
def test_the_page_shows_the_repairs_and_every_mistake(site):
    page = html.unescape(site.client.post("/new/report", data={"body": BODY}).text)
    assert 'print("asking")' in page and "readings will be tried" in page
    assert "quote" in page.split("Repairs")[1]
    edits = {"bad": "new", "2-actual": "", "action": "start"}
    wrong = site.client.post("/new/report", data={"body": BODY, "read": BODY, **edits})
    assert (wrong.status_code, errors_in(wrong).keys()) == (422, {"bad", "2-symptom"})


@pytest.mark.bubblewrap
def test_a_changed_report_is_read_again_and_keeps_the_corrections(site):
    fields = {
        "read": BODY,
        **ReportForm(BODY, {}, NO_STORE).fields,
        "good": "1.1",
        "action": "start",
    }
    answer = site.client.post(
        "/new/report", data={"body": BODY.replace("asking", "over"), **fields}
    )
    assert "nothing has started" in answer.text and 'value="1.1"' in answer.text
    assert 'print("over")' in html.unescape(answer.text).split('id="script"')[1].split("</")[0]


@pytest.mark.bubblewrap
def test_a_reports_job_is_edited_with_its_symptom(site):
    started = site.client.post("/new/report", data={"body": BODY, "action": "start"})
    path = started.headers["location"]
    site.client.post(f"{path}/cancel")
    job_id = path.removeprefix("/jobs/")
    assert "AssertionError: wrong</textarea>" in site.client.get(f"/new?from={job_id}").text
    fields = {"from": job_id, "script": "import toy", "symptom": "error", "actual": "KeyError"}
    again = site.client.post("/new", data=fields).headers["location"]
    site.client.post(f"{again}/cancel")
    [reading] = site.client.get(f"/api/v1{again}").json()["request"]["reported"]["readings"]
    assert (reading["script"], reading["quote"]["actual"]) == ("import toy\n", "KeyError")
