"""Attachments through REST, the forms and --server, with real runs."""

import base64
import hashlib
import io
import tarfile

from bisectrix.inputs.options import parse_request
from tests.http.forms import errors_in, sent, started
from tests.http.toy import SCRIPT, fresh, on
from tests.support.cli import Cli
from tests.support.notebooks import zipped
from tests.support.service import Service

LARGE = bytes(range(256)) * (36 << 10)  # 9 MB: more than is copied into a run
READS_BOTH = """\
import toy
assert len(open("in/data (1).bin", "rb").read()) == 9 << 20
print(__import__("os").access("in/data (1).bin", 2) or "read-only")
"""
ONE_CELL = {"mode": "grid", "range": "==1.2", "python": "3.11"}


def uploaded(site, content):
    answer = site.client.post("/api/v1/files", content=content)
    assert answer.json() == {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
    return answer.json()["sha256"]


def test_a_large_file_is_mounted_exported_and_deleted_with_its_job(site, tmp_path, shared_cache):
    cli = Cli(tmp_path, shared_cache, token=site.token)
    (tmp_path / "in").mkdir()
    cli.script(LARGE, "in/data (1).bin")
    files = ["--file", "in", "--file", cli.script(b"\0small", "small.bin")]
    where = ["--axis", "toy=1.2", "--python", "3.11", "--server", site.url]
    job = cli.json("grid", cli.script(READS_BOTH), *files, *where)
    cell = f"/api/v1/jobs/{job['id']}/cells/{job['cells'][0]['number']}"
    assert site.client.get(cell).json()["runs"][0]["stdout"] == "read-only\n"
    with tarfile.open(fileobj=io.BytesIO(site.client.get(f"{cell}/export.tar.gz").content)) as tar:
        assert tar.extractfile("work/in/data (1).bin").read() == LARGE
    kept = site.home / "files" / job["request"]["attachments"]["in/data (1).bin"]
    assert kept.stat().st_size == len(LARGE)
    site.client.delete(f"/api/v1/jobs/{job['id']}").raise_for_status()
    assert not kept.exists()


def test_a_large_file_is_copied_for_a_script_that_writes_to_it(site, tmp_path, shared_cache):
    cli = Cli(tmp_path, shared_cache, token=site.token)
    script = cli.script("import toy\nf = open('big', 'ab')\nf.write(b'1')\nprint(f.tell())")
    where = ["--axis", "toy=1.2", "--python", "3.11", "--repeats", "2", "--server", site.url]
    job = cli.json("grid", script, "--file", cli.script(LARGE, "big"), *where)
    runs = site.client.get(f"/api/v1/jobs/{job['id']}/cells/1").json()["runs"]
    assert [run["stdout"] for run in runs] == [f"{len(LARGE) + 1}\n"] * 2
    site.client.delete(f"/api/v1/jobs/{job['id']}").raise_for_status()


def test_an_uploaded_archive_is_a_job_and_a_reports_script(site):
    archive = {"bug.zip": uploaded(site, zipped({"bug/main.py": SCRIPT, "bug/a.txt": "a"}))}
    for route, more in {"jobs": {}, "triage": {"body": "It fails in toy 1.3."}}.items():
        answer = site.client.post(
            f"/api/v1/{route}", json={"attachments": archive, **on("1.3"), **more}
        )
        job = site.ended(answer.json()["id"])
        assert (job["request"]["script"], job["request"]["files"]) == (SCRIPT, {"a.txt": "a"})
        assert job["cells"][0]["verdict"] == "fail"


def test_an_upload_without_secrets_serves_a_second_job_whatever_the_first_ones_notes(site):
    script = {"repro.py": uploaded(site, f"# Café\n{SCRIPT}".encode("cp1252"))}
    for _ in range(2):
        answer = site.client.post("/api/v1/jobs", json={"attachments": script, **on("1.3")})
        assert "repro.py is not UTF-8" in answer.text
        site.ended(answer.json()["id"])


def test_uploads_need_a_token_and_requests_a_file_that_is_there(site):
    assert site.anonymous.post("/api/v1/files", content=b"a").status_code == 401
    for sha256, words in {"0" * 64: "Attach it again", "../bisectrix.db": "not a SHA-256"}.items():
        body = {"script": SCRIPT, "attachments": {"a": sha256}}
        answer = site.client.post("/api/v1/jobs", json=body)
        assert answer.status_code == 422 and words in answer.json()["detail"]


def test_seven_megabytes_in_base64_are_under_the_limit_of_eight():
    files = {"data (1).csv": base64.b64encode(bytes(7 << 20)).decode()}
    assert parse_request({"script": "1", "binary_files": files}).binary_files == files


def test_deleting_a_job_removes_what_came_through_the_form_and_rest(site):
    def kept(*contents):
        return [(site.home / "files" / hashlib.sha256(x).hexdigest()).exists() for x in contents]

    script, text, by_rest = fresh().encode(), b"small, so it goes into the request", b"by REST"
    files = [("files", ("a.py", script)), ("files", ("a.txt", text))]
    jobs = [started(site, sent(site, files, **ONE_CELL))]
    jobs.append(site.run(SCRIPT, attachments={"a.txt": uploaded(site, by_rest)}, **on("1.2")))
    assert kept(text, by_rest) == [True, True]
    for job in jobs:
        site.client.delete(f"/api/v1/jobs/{job['id']}").raise_for_status()
    assert kept(script, text, by_rest) == [False, False, False]


def test_a_tokens_files_are_held_to_its_quota(tmp_path, shared_cache, toy_index):
    settings = {"index": toy_index.url, "sandbox": "bubblewrap", "files_quota": "3K"}
    with Service(tmp_path / "home", shared_cache, **settings) as site:
        first, second = bytes(2000), bytes(2001)
        job_id = site.submit(SCRIPT, attachments={"a": uploaded(site, first)}, **on("1.2"))
        packed = {"a.zip": uploaded(site, zipped({"a.py": SCRIPT, "data": second}))}
        refusals = [
            site.client.post("/api/v1/files", content=second),
            site.client.post("/api/v1/jobs", json={"attachments": packed, **on("1.2")}),
        ]
        assert [(one.status_code, "files_quota" in one.text) for one in refusals] == [
            (422, True)
        ] * 2
        page = sent(site, {"files": ("a", second)}, script=SCRIPT)
        assert "files_quota" in errors_in(page)["files"]
        assert len(list((site.home / "files").iterdir())) == 2
        other = {"Authorization": f"Bearer {site.new_token('other')}"}
        assert site.anonymous.post("/api/v1/files", content=second, headers=other).is_success
        site.client.delete(f"/api/v1/jobs/{job_id}")
        uploaded(site, bytes(2002))
