"""Made-up secrets go in by every door and kind of input, and are looked for everywhere."""

import io
import re
import time
from contextlib import closing

import pytest
from sqlalchemy import update

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.model.job import CellDetail, JobCell, State
from bisectrix.model.request import JobRequest
from bisectrix.store.database import Database
from bisectrix.store.files import FileStore
from bisectrix.store.runs import RunStore
from bisectrix.store.tables import JobRow
from bisectrix_runner.contract import Base, Ending, Lock, Run, Wheel
from tests.http.forms import fields_in, sent
from tests.http.routes import read_everything
from tests.support.cli import Cli
from tests.support.github import SECRET, GitHub, payload, signed
from tests.support.notebooks import notebook, zipped
from tests.support.service import Service
from tests.support.widget import SCRIPT, publish

pytestmark = pytest.mark.bubblewrap
MARK = "Pl4nted"  # every secret has this in it
# It prints all that it was given, and then shows the bug.
TELLS_ALL = f"""\
import os, pathlib
print(os.environ, [one.read_bytes() for one in pathlib.Path().rglob("*") if one.is_file()])
{SCRIPT}"""
ONE_CELL = {"axes": {"widget": ["1.1"]}, "python": "3.11", "public": True}


def planted(place):
    return f"{place}{MARK}8kQ2mZ7xW4vB"


def leaks(texts):
    found = ((place, re.findall(rf"\w*{MARK}", text)) for place, text in texts.items())
    return {place: set(secrets) for place, secrets in found if secrets}


def by_the_command_line(site, folder):
    files = {
        "bug/repro.py": f"API_KEY = '{planted('script')}'\n{TELLS_ALL}",
        "bug/.env": f"WHATEVER={planted('dotenv')}\n",
        "bug/.netrc": f"machine a.test login me password {planted('netrc')}\n",
        "more/.git/config": f"[http]\nextra = {planted('git')}\n",
        "more/db.ini": f"# caf\xe9\npassword = {planted('attachment')}\n",
        "outside": planted("link"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode("latin-1"))
    cli = Cli(folder, **site.settings)
    command = ["grid", "bug", "--file", folder / "more", "--axis", "widget=1.1", "--public"]
    command += ["--python", "3.11", "--env", f"HF_TOKEN={planted('env')}"]
    (folder / "more/link").symlink_to(folder / "outside")
    assert "is a link" in cli.run(*command, code=2).stderr
    (folder / "more/link").unlink()
    done = cli.run(*command)
    assert "API_KEY in line 1 of the script" in done.stdout and ".env; .netrc" in done.stdout
    return done.stdout + done.stderr


def by_rest(site):
    shell = f"""#!/bin/bash
export PGPASSWORD={planted("pg")} DB_PASS='{planted("db")}' OPENAI_APIKEY={planted("openai")}
export DATABASE_URL=postgresql://me:{planted("url")}@db/main
echo pip install -i https://me:{planted("pip")}@index.test/simple widget
env; python -c 'import widget; assert widget.total([1, 2]) == 3'
"""
    about = {"title": f"It refuses {planted('pg')}", "env": {"GITHUB_PAT": planted("pat")}}
    site.submit(shell, package="widget", **about, **ONE_CELL)
    files = {"repro.py": f"{TELLS_ALL}open('.env')", ".env": f"A_TOKEN={planted('zip')}"}
    uploads = {"a.zip": zipped(files), "b.txt": f"secret = '{planted('upload')}'".encode()}
    hashes = {n: site.client.post("/api/v1/files", content=x).json() for n, x in uploads.items()}
    body = {"attachments": {name: one["sha256"] for name, one in hashes.items()}, **ONE_CELL}
    sent = {"json": body, "headers": {"Idempotency-Key": "1"}}
    first, retried = (site.client.post("/api/v1/jobs", **sent).json() for _ in range(2))
    assert first["id"] == retried["id"] and len(first["request"]["replaced_secrets"]) == 2


def by_the_form(site):
    book = notebook(f"%env HF_TOKEN={planted('magic')}", TELLS_ALL)
    cell = {"mode": "grid", "range": "==1.1", "python": "3.11", "public": "True"}
    files = [("files", ("a.ipynb", book)), ("files", ("token.txt", planted("file")))]
    review = sent(site, files, action="review", env=f"DB_PASS={planted('field')}", **cell)
    assert "was replaced with a stand-in" in review.text and MARK not in review.text
    clicks = [site.client.post("/new", data=fields_in(review)) for _ in range(2)]
    assert clicks[0].headers["location"] == clicks[1].headers["location"]
    job = site.job(clicks[0].headers["location"].removeprefix("/jobs/"))
    assert len(job["request"]["replaced_secrets"]) == 3
    typed = sent(site, script=f"password = '{planted('typed')}'\n{SCRIPT}", action="review")
    assert "was replaced with a stand-in" in typed.text and MARK not in typed.text


def by_the_bot(site, github):
    path = "/user-attachments/files/1/notes.txt"
    github.downloads[path] = f"not for the thread\nauth_token: {planted('linked')}".encode()
    link = github.url.removesuffix("/api/v3") + path
    report = f"""It fails in widget 1.1. [notes.txt]({link})

```python
password = "{planted("report")}"
import widget
raise ValueError(f"{{widget.total([1, 2])}} for {{password}}")
```

```
ValueError: 4 for {planted("report")}
```"""
    command = f"/bisect --python 3.11 --stop-at first-bad --env MY_SECRET={planted('command')}"
    site.anonymous.post("/webhooks/github", **signed(payload("created", report, comment=command)))
    deadline = time.monotonic() + 200
    while "ValueError: 4 for" not in "".join(github.said()) or "Still at" in github.said()[0]:
        assert time.monotonic() < deadline, github.said()
        time.sleep(0.1)
    assert "not for the thread" not in github.said()[0]


def in_an_outage(site, index):
    index.fail("/absent/", 503, times=100)
    preview = site.client.post("/new/preview", data={"script": "import absent"}).text
    job = site.ended(site.submit("import absent", public=True))
    assert "Cannot reach the index" in preview and "Cannot reach the index" in job["error"]
    return preview


def test_no_planted_secret_is_stored_or_shown(tmp_path, shared_cache, index):
    root = f"{planted('index')}/simple"
    publish(index, "1.0 pass, 1.1 fail", root=root)
    for entry in index._pages[f"/{root}/widget/"]:
        entry["url"] = f"/files/{planted('index')}/{entry['filename']}"
    settings = {"index": index.root(root), "sandbox": "bubblewrap", "retries": 0}
    with GitHub() as github:
        settings |= {"github_api": github.url, "github_token": github.token}
        with Service(
            tmp_path / "home", shared_cache, github_webhook_secret=SECRET, **settings
        ) as site:
            texts = {"terminal": by_the_command_line(site, tmp_path)}
            by_rest(site)
            by_the_form(site)
            by_the_bot(site, github)
            texts["preview"] = in_an_outage(site, index)
            jobs = [site.ended(one["id"]) for one in site.client.get("/api/v1/jobs").json()["jobs"]]
            ids = [job["id"] for job in jobs]
            for name, client in {"token": site.client, "visitor": site.anonymous}.items():
                answers = read_everything(client, ids, "widget", ["1.0", "1.1"])
                texts |= {f"{name} {path}": text for path, (_, text) in answers.items()}
            stored = (path for path in site.home.rglob("*") if path.is_file())
            texts |= {str(path): path.read_bytes().decode("latin-1") for path in stored}
            texts |= {"log": site.log, "comment": github.said()[0]}
    assert leaks(texts) == {}
    ran = [job for job in jobs if job["state"] == "done"]
    assert len(ran) == 5 and all(job["request"]["replaced_secrets"] for job in ran)
    assert all("fail" in [cell["verdict"] for cell in job["cells"]] for job in ran)
    assert sum("Zz9zzzz" in text for text in texts.values()) > 50  # the stand-ins
    address = index.url.split("/")[2]
    assert [place for place in texts if "visitor" in place and address in texts[place]] == []


def test_a_job_of_an_earlier_release_is_masked_when_shown_and_stays_whole(site):
    secret, address = planted("old"), f"https://index.test/{planted('index')}/simple/aged/"
    with closing(Database(site.home)) as database:
        jobs, cell = (
            JobsAndBugs(database),
            {"number": 1, "verdict": "fail", "runs": 1, "failures": 1},
        )
        attached = {"a.cfg": FileStore(database).add(io.BytesIO(f"pwd: {planted('a')}".encode()))}
        request = JobRequest(
            script=f"print('{secret}')",
            env={"DB_PASS": secret * 3, "PGPASSWORD": secret},
            files={".env": f"A={planted('unread')}"},
            attachments=attached,
            mode="grid",
        )
        job_id = jobs.add(request, f"About {secret}", "aged")
        jobs.start(job_id)
        RunStore(database).add(job_id, "old", Run(Ending.EXITED, 1, stdout=secret + planted("a")))
        lock = Lock("3.11", (Wheel("aged", "1", "aged.whl", f"{address}aged.whl", "0" * 64),))
        record = JobCell(axes={"aged": "1"}, detail=f"OSError: {secret}", **cell)
        jobs.publish(
            job_id,
            {"releases": ["1"]},
            [CellDetail(record, lock, Base(), request.env, run_key="old")],
        )
        with database.write() as session:
            as_then = {"has_stand_ins": False, "notes": [f"Cannot reach {address}: 503."]}
            session.exec(update(JobRow).where(JobRow.id == job_id).values(as_then))
        jobs.finish(job_id, State.DONE)
        jobs.set_public(job_id, True)
        assert jobs.as_stored(job_id).request.env == request.env
    for client in (site.client, site.anonymous):
        answers = read_everything(client, [job_id], "aged", ["1"])
        assert leaks({path: text for path, (_, text) in answers.items()}) == {}
        assert answers[f"/api/v1/jobs/{job_id}/cells/1/export.tar.gz"][0] == 200
        assert "About " in answers["/releases/aged/1"][1]
    assert site.anonymous.get("/api/v1/jobs", params={"q": secret[:9]}).json()["jobs"] == []
