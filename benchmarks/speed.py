"""Bisectrix against a binary search by hand, side by side, to the same answer.

    python benchmarks/speed.py [CASE...] [sleeps] [start] [growth] [--rounds N] [--images] [--work
    DIR]

The cases are scipy, torch, scipy-history and torch-history. torch needs 35 GB of disk.
`sleeps` has eight slots and a script that sleeps, so it shows the rounds on any machine.
`gpu` needs a GPU, torch in BISECTRIX_PREINSTALLED, and torchmetrics in the folder BISECTRIX_INDEX.
BISECTRIX_SANDBOX picks our sandbox; the default here is bubblewrap.
--images also builds an image per version, on a Docker engine that holds debian:bookworm.
"""

import argparse
import json
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil
from packaging.version import Version
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.wheels import build_wheel  # noqa: E402

BISECTRIX = Path(sys.executable).with_name("bisectrix")
PYTHON = "{}.{}".format(*sys.version_info)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@dataclass(frozen=True)
class Case:
    package: str
    reproducer: str
    releases: list[str]  # the first is known to pass and the last to fail
    first_bad: str
    python: str = "3.11"

    @property
    def script(self):
        return ROOT / "reproducers" / self.reproducer / "repro.py"


SCIPY = ["1.7.0", "1.7.1", "1.7.2", "1.7.3", "1.8.0", "1.8.1", "1.9.0", "1.9.1"]
SCIPY += ["1.9.2", "1.9.3", "1.10.0", "1.10.1", "1.11.0", "1.11.1", "1.11.2"]
TORCH = ["2.0.0", "2.0.1", "2.1.0", "2.1.1", "2.1.2", "2.2.0", "2.2.1", "2.2.2"]
TORCH += ["2.3.0", "2.3.1", "2.4.0", "2.4.1", "2.5.0", "2.5.1", "2.6.0"]
CASES = {
    "scipy": Case("scipy", "scipy-fit-start-on-bound", SCIPY[-7:], "1.11.2"),
    "torch": Case("torch", "device-index-needs-accelerator", TORCH[-7:], "2.5.0"),
    "scipy-history": Case("scipy", "scipy-fit-start-on-bound", SCIPY, "1.11.2", python="3.9"),
    "torch-history": Case("torch", "device-index-needs-accelerator", TORCH, "2.5.0"),
}


def row(measure, ours, theirs, target, unit="s"):
    print(
        f"| {measure} | {ours:.2f} {unit} | {theirs:.2f} {unit} | {ours / theirs:.2f} | {target} |"
    )
    sys.stdout.flush()


def timed(work):
    os.sync()  # so that one side does not pay for the other's writes
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def gigabytes(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 2**20


def by_hand(case, passes):
    """Checks both ends, then halves, with one run of each release. Gives how many it ran."""
    low, high, tried = 0, len(case.releases) - 1, 2
    assert not passes(case.releases[high]) and passes(case.releases[low])
    while high - low > 1:
        middle, tried = (low + high) // 2, tried + 1
        low, high = (middle, high) if passes(case.releases[middle]) else (low, middle)
    assert case.releases[high] == case.first_bad
    return tried


def bisectrix(work, *arguments, index=None, python=PYTHON):
    """The job, and the command's own peak memory in MB."""
    settings = {"BISECTRIX_HOME": work / "home", "BISECTRIX_CACHE": work / "cache"}
    settings |= {"BISECTRIX_INDEX": index} if index else {}
    settings["BISECTRIX_SANDBOX"] = os.environ.get("BISECTRIX_SANDBOX", "bubblewrap")
    with tempfile.TemporaryFile() as output:
        command = [BISECTRIX, *arguments, "--python", python, "--json"]
        process = psutil.Popen(command, env=os.environ | settings, **QUIET | {"stdout": output})
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        output.seek(0)
        return json.load(output), peak / 2**20


def fetch_interpreter(work, python=PYTHON):
    work.mkdir(exist_ok=True)
    (work / "nothing.py").write_text("pass\n")
    bisectrix(work, "grid", work / "nothing.py", "--axis", "env.X=1", python=python)
    return next(work.glob(f"cache/pythons/*/root/bin/python{python}"))


def our_search(case, work, script):
    good, bad = case.releases[0], case.releases[-1]
    options = ["--range", f">={good},<={bad}", "--good", good, "--bad", bad]
    options += ["--stop-at", "first-bad"]
    job, _ = bisectrix(work, "bisect", script, *options, python=case.python)
    assert job["finding"]["first_bad"] == case.first_bad, job["finding"]
    return job["stats"]


def uv_search(case, work, interpreter):
    settings = os.environ | {"UV_CACHE_DIR": work / "uv", "UV_SYSTEM_CERTS": "1"}

    def passes(release):
        command = [find_uv_bin(), "run", "--no-project", "--python", interpreter]
        command += ["--with", f"{case.package}=={release}", "python", case.script]
        return subprocess.run(command, env=settings, cwd=work, **QUIET).returncode == 0

    return by_hand(case, passes)


def image_search(case, work):
    """Seconds, and gigabytes of images."""
    base, tags = "bisectrix-benchmark", []

    def build(tag, dockerfile):
        (work / "context/Dockerfile").write_text(dockerfile)
        command = ["docker", "build", "--network=host", "--force-rm", "-t", tag, work / "context"]
        subprocess.run(command, check=True, **QUIET)

    def size(tag):
        return int(subprocess.check_output(["docker", "inspect", "-f", "{{.Size}}", tag]))

    def passes(release):
        tags.append(f"{base}:{case.package}-{release}")
        build(tags[-1], f"FROM {base}\nRUN pip install --no-cache-dir {case.package}=={release}\n")
        command = ["docker", "run", "--rm", "-i", "--network=none", tags[-1], "python", "-"]
        return subprocess.run(command, input=case.script.read_bytes(), **QUIET).returncode == 0

    (work / "context").mkdir(exist_ok=True)
    shutil.copy(ssl.get_default_verify_paths().cafile, work / "context/ca.pem")
    build(
        base,
        "FROM debian:bookworm\nRUN apt-get update && apt-get install -y python3-venv"
        " && python3 -m venv /venv\nCOPY ca.pem /\nENV PATH=/venv/bin:$PATH PIP_CERT=/ca.pem\n",
    )
    try:
        seconds, _ = timed(lambda: by_hand(case, passes))
        return seconds, sum(size(tag) - size(base) for tag in tags) / 2**30
    finally:
        subprocess.run(["docker", "rmi", *tags], **QUIET)


def one_round(case, work):
    """Both sides from empty caches, with the same interpreter, and then again warm."""
    ours, theirs = work / "ours", work / "theirs"
    fetch_interpreter(ours, case.python)
    before = gigabytes(ours)
    cold, stats = timed(lambda: our_search(case, ours, case.script))
    disk = gigabytes(ours) - before
    changed = work / "changed.py"
    changed.write_text(case.script.read_text() + "# another script\n")
    warm, _ = timed(lambda: our_search(case, ours, changed))
    shutil.rmtree(ours)

    interpreter = fetch_interpreter(theirs, case.python)
    uv_cold, tried = timed(lambda: uv_search(case, theirs, interpreter))
    uv_warm, _ = timed(lambda: uv_search(case, theirs, interpreter))
    shutil.rmtree(theirs)
    counts = {"built": stats["environments_built"], "runs": stats["runs_executed"], "tried": tried}
    return {
        "cold": cold,
        "warm": warm,
        "uv cold": uv_cold,
        "uv warm": uv_warm,
        "disk": disk,
    } | counts


def compare(name, work, arguments):
    case = CASES[name]
    rounds = [one_round(case, work) for _ in range(arguments.rounds)]
    print(*rounds, sep="\n", file=sys.stderr)
    median = {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}
    target = "1.2" if os.environ.get("BISECTRIX_SANDBOX") == "docker" else "0.9"
    row(f"{name}, cold", median["cold"], median["uv cold"], target)
    row(f"{name}, warm", median["warm"], median["uv warm"], target)
    row(f"{name}, environments", median["built"], median["tried"], "", "")
    row(f"{name}, runs", median["runs"], median["tried"], "", "")
    if arguments.images:
        seconds, size = image_search(case, work)
        row(f"{name}, cold, against an image per version", median["cold"], seconds, "0.2")
        row(f"{name}, disk, against an image per version", median["disk"], size, "0.5", "GB")


def from_a_folder(work, package, script, index, interpreter):
    """How a person tries one release, if the rest is installed already."""

    def passes(release):
        target = work / "by-hand" / release
        command = [find_uv_bin(), "pip", "install", "--python", interpreter, "--target", target]
        command += ["--no-cache", "--no-deps", "--no-index", "--find-links", index]
        subprocess.run([*command, *package(release)], check=True, **QUIET)
        variables = os.environ | {"PYTHONPATH": target}
        return subprocess.run([interpreter, script], env=variables, **QUIET).returncode == 0

    return passes


def sleeps(work):
    releases, index = [f"1.{number}" for number in range(34)], work / "wheels"
    for number, release in enumerate(releases):
        build_wheel(index, "sample", release, f"def is_fine():\n    return {not 11 <= number < 32}")
    (script := work / "sleeps.py").write_text(
        "import time\nimport sample\ntime.sleep(8)\nassert sample.is_fine()\n"
    )
    passes = from_a_folder(
        work, lambda one: [f"sample=={one}"], script, index, fetch_interpreter(work)
    )
    theirs, _ = timed(lambda: by_hand(Case("sample", "", releases[:30], "1.11"), passes))

    def ours(*options):
        with mock.patch.dict(os.environ, BISECTRIX_SLOTS="8"):
            command = ["bisect", script, "--good", "1.0", "--bad", "1.29", "--fresh", *options]
            return bisectrix(work, *command, index=index)[0]["finding"]

    seconds, found = timed(lambda: ours("--range", "<=1.29", "--stop-at", "first-bad"))
    assert found["first_bad"] == "1.11", found
    row("the first bad release of 30, on 8 slots", seconds, theirs, "0.5")
    seconds, found = timed(ours)
    assert found["fixed_in"] == "1.32" and found["change"] and found["fix"], found
    row("the same with the fix, and the function of each", seconds, theirs, "1.0")


def gpu(work):
    index, interpreter = Path(os.environ["BISECTRIX_INDEX"]), os.environ["BISECTRIX_PREINSTALLED"]
    found = (Version(wheel.name.split("-")[1]) for wheel in index.glob("torchmetrics-*.whl"))
    releases = [str(one) for one in sorted(found) if Version("1") <= one <= Version("1.4")]
    case = Case("torchmetrics", "torchmetrics-synchronises", releases, "1.4.0", PYTHON)

    def package(release):
        return [f"torchmetrics=={release}", "setuptools==75.1.0"]

    passes = from_a_folder(work, package, case.script, index, interpreter)
    theirs, tried = timed(lambda: by_hand(case, passes))
    ours, stats = timed(lambda: our_search(case, work, case.script))
    row(f"the first bad release of {len(releases)}, on a GPU", ours, theirs, "0.5")
    row("its runs", stats["runs_executed"], tried, "", "")


def start():
    commands = [BISECTRIX, "--help"], [sys.executable, "-c", "import typer, rich.console"]
    rounds = [[timed(lambda: subprocess.run(c, **QUIET))[0] for c in commands] for _ in range(21)]  # noqa: B023
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    row("`--help`, against importing Typer and Rich", ours, theirs, "2")


def growth_round(work):
    """Seconds and megabytes, by what grows and its count."""
    fetch_interpreter(work)
    script = work / "grows.py"
    script.write_text("import sample\nassert sample.fine\n")

    def releases(count):
        index = work / f"wheels-{count}"
        for number in range(count):
            build_wheel(index, "sample", f"{count}.{number}", f"fine = {number < count * 0.7}")
        return timed(lambda: bisectrix(work, "bisect", script, index=index)[1])

    def cells(count):
        axes = [
            "--axis",
            "sample=100.0",
            "--axis",
            f"env.N{count}=" + ",".join(map(str, range(count))),
        ]
        return timed(lambda: bisectrix(work, "grid", script, *axes, index=work / "wheels-100")[1])

    measures = {"releases": releases, "cells": cells}
    return {(what, count): measures[what](count) for what in measures for count in (100, 1000)}


def growth(work, rounds):
    results = [growth_round(work / str(number)) for number in range(rounds)]
    for what in ("releases", "cells"):
        for column, (cost, unit) in enumerate((("time", "s"), ("memory", "MB"))):
            small, large = (
                statistics.median(result[what, count][column] for result in results)
                for count in (100, 1000)
            )
            row(f"1,000 {what} against 100, {cost}", large, small, "10", unit)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", "growth", "sleeps", *CASES])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--images", action="store_true")
    parser.add_argument("--work", help="where the caches go; default: the temporary folder")
    arguments = parser.parse_args()
    print("| measure | Bisectrix | against | ratio | target |\n| --- | --- | --- | --- | --- |")
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
            if part == "start":
                start()
            elif part in ("sleeps", "gpu"):
                {"sleeps": sleeps, "gpu": gpu}[part](Path(folder))
            elif part == "growth":
                growth(Path(folder), arguments.rounds)
            else:
                compare(part, Path(folder), arguments)


if __name__ == "__main__":
    main()
