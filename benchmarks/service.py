"""The service's pages with 100,000 and with a million stored runs, its intake, and its memory.

Run from the repository's root: python -m benchmarks.service
"""

import http.client
import json
import random
import sqlite3
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from sqlalchemy import delete, update

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.model.finding import Finding
from bisectrix.model.job import CellDetail, JobCell, State
from bisectrix.model.request import JobRequest
from bisectrix.settings import load_settings
from bisectrix.store.database import Database
from bisectrix.store.runs import RunStore
from bisectrix.store.tables import BugRow, SightingRow
from bisectrix_runner.contract import Ending, Lock, Run, Wheel
from tests.support.index import Index
from tests.support.service import Service

SIZES = (100_000, 1_000_000)
RELEASES = [f"2.{minor}.{patch}" for minor in range(10) for patch in range(3)]
MODELS, CELLS, TRIALS = 20, 10, 2  # kinds of job; the cells of each; the runs of each cell
REQUESTS = 100
SUBMISSIONS, SENDERS = 2000, 8
PAGES = {
    "job page": "/jobs/{job}",
    "grid page": "/grid?package=torch",
    "grid page, bugs that affect a release": "/grid?package=torch&affects={release}",
    "grid page, a search with no match": "/grid?package=torch&q=nowhere",
    "a release's page": "/releases/torch/{release}",
    "an upgrade": "/upgrade?package=torch&from=2.3.0&to={release}",
    "list of jobs": "/",
    "list of jobs, a search with no match": "/?q=nowhere",
}


def store_model(database, first_bad):
    """One finished bisection, written by the store itself."""
    jobs, runs = JobsAndBugs(database), RunStore(database)
    request = JobRequest(script=f"import torch\n\nassert torch.check({first_bad})\n" * 10)
    job_id = jobs.add(request, f"Operator {first_bad} gives a wrong result", "torch")
    jobs.start(job_id)
    spread = (at for at in range(29, -1, -3) if at not in (first_bad - 1, first_bad))
    records = []
    for number, at in enumerate([first_bad - 1, first_bad, *spread][:CELLS], 1):
        fails, key = at >= first_bad, f"{job_id}{number:020}"
        log = (
            "Traceback (most recent call last):\n" + "  a line of the stack\n" * 15 if fails else ""
        )
        for _ in range(TRIALS):
            runs.add(job_id, key, Run(Ending.EXITED, int(fails), stderr=log, seconds=1.5))
        names = ["torch", *(f"dependency-{n}" for n in range(21))]
        wheels = tuple(Wheel(name, RELEASES[at], f"{name}.whl", "", "0" * 64) for name in names)
        axes, verdict = {"torch": RELEASES[at], "python": "3.11"}, "fail" if fails else "pass"
        cell = JobCell(number=number, axes=axes, verdict=verdict, runs=TRIALS)
        records.append(CellDetail(cell, Lock("3.11", wheels), run_key=key))
    jobs.publish(job_id, {"over": "torch", "releases": RELEASES}, records)
    good, bad = RELEASES[first_bad - 1 : first_bad + 1]
    summary = f"Passes on torch {good}, fails from {bad}."
    finding = Finding(kind="regression", last_good=good, first_bad=bad, summary=summary)
    jobs.finish(job_id, State.DONE, finding=finding.model_dump(mode="json"))


def fill(home, runs):
    """Copy the models, each copy with a script of its own, up to this many runs. Gives the ids."""
    with closing(Database(home)) as database:
        for first_bad in range(5, 5 + MODELS):
            store_model(database, first_bad)
    copies = runs // (MODELS * CELLS * TRIALS)
    renamed = {
        "reproducer": ["id"],
        "job": ["id", "reproducer_id"],
        "cell": ["job_id", "run_key"],
        "run": ["key"],
        "run_use": ["job_id", "key"],
        "bug": ["id"],
        "sighting": ["job_id", "script", "bug_id"],
        "grid_entry": ["bug_id"],
        "grid_mark": [],
    }
    renumbered = {("job", "number"), ("grid_entry", "id"), ("grid_mark", "entry_id")}
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=-300000")
        connection.execute("CREATE TEMP TABLE copy(n INTEGER PRIMARY KEY)")
        connection.executemany("INSERT INTO copy VALUES (?)", ((n,) for n in range(1, copies)))
        for table, keys in renamed.items():
            columns = []
            for _, name, *_ in connection.execute(f"PRAGMA table_info({table})").fetchall():
                step = f" + n * {MODELS}" * ((table, name) in renumbered)
                columns.append("printf('%05d', n) || " * (name in keys) + f'model."{name}"{step}')
            copied = f"SELECT {', '.join(columns)} FROM copy CROSS JOIN {table} model"
            connection.execute(f"INSERT INTO {table} {copied}")
        assert connection.execute("SELECT count(*) FROM run").fetchone() == (runs,)
        return [job_id for (job_id,) in connection.execute("SELECT id FROM job")]


def refill_milliseconds(home):
    """For each job, to file it under its bug as an upgrade does."""
    with closing(Database(home)) as database:
        with database.write() as session:
            waiting = update(SightingRow).values(script="", bug_id=None, content="")
            jobs = session.exec(waiting).rowcount
            session.exec(delete(BugRow))
        began = time.process_time()
        JobsAndBugs(database)
        return 1000 * (time.process_time() - began) / jobs


def page_times(sites, path):
    """The p95 in milliseconds for each site. They take turns, so that noise hits them alike."""
    chance, times = random.Random(1), [[] for _ in sites]
    for _ in range(REQUESTS + 5):
        for (site, ids), own in zip(sites, times, strict=True):
            url = path.format(job=chance.choice(ids), release=chance.choice(RELEASES[5:]))
            began = time.perf_counter()
            site.client.get(url).raise_for_status()
            own.append(1000 * (time.perf_counter() - began))
    return [statistics.quantiles(own[5:], n=20)[-1] for own in times]


def submit_all(site):
    """Submissions a second, and the count of each status. The jobs start, and their runs sleep."""

    def send(numbers):
        with closing(http.client.HTTPConnection(site.url.removeprefix("http://"))) as connection:
            statuses = Counter()
            for number in numbers:
                body = json.dumps({"script": f"import time, toy\ntime.sleep(100 + {number} % 7)"})
                headers = {"Authorization": f"Bearer {site.token}"}
                connection.request("POST", "/api/v1/jobs", body.encode(), headers)
                answer = connection.getresponse()
                answer.read()
                statuses[answer.status] += 1
            return statuses

    send([-1])
    began = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        shares = (range(first, SUBMISSIONS, SENDERS) for first in range(SENDERS))
        statuses = sum(senders.map(send, shares), Counter())
    return SUBMISSIONS / (time.perf_counter() - began), statuses


def processor_seconds(site):
    times = psutil.Process(site.process.pid).cpu_times()
    return times.user + times.system


def peak_megabytes(site):
    lines = Path(f"/proc/{site.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        index = stack.enter_context(Index(folder / "index"))
        for release in RELEASES:
            index.add("toy", release, uploaded="2024-01-01")
        cache, sites = load_settings().cache, []
        for runs in SIZES:
            ids = fill(folder / str(runs), runs)
            site = Service(folder / str(runs), cache, index=index.url, max_queued=2 * SUBMISSIONS)
            sites.append((stack.enter_context(site), ids))

        print(f"| p95 | {SIZES[0]:,} runs | {SIZES[1]:,} runs | ratio |\n| --- | --- | --- | --- |")
        for name, path in PAGES.items():
            small, large = page_times(sites, path)
            print(f"| {name} | {small:.0f} ms | {large:.0f} ms | {large / small:.2f} |", flush=True)

        before = processor_seconds(site)
        rate, statuses = submit_all(site)
        cost = 1000 * (processor_seconds(site) - before) / SUBMISSIONS
        print(f"\n| with {SIZES[1]:,} runs | |\n| --- | --- |")
        print(f"| submissions a second | {rate:.0f} |")
        print(f"| the service's processor time for each | {cost:.1f} ms |")
        print(f"| refused or failed, of {SUBMISSIONS:,} | {SUBMISSIONS - statuses[202]} |")
        print(f"| lock errors in the log | {site.log.count('database is locked')} |")
        print(f"| peak memory of the service | {peak_megabytes(site):.0f} MB |")
        refill = refill_milliseconds(folder / str(SIZES[0]))
        print(f"\nMaking the grid again takes {refill:.1f} ms of processor time for each job.")


if __name__ == "__main__":
    main()
