"""10,000 runs through a real service: does anything grow, and is anything left behind?

    python benchmarks/soak.py [--runs N] [--sandbox docker] [--pool local]

Needs root: the service and its two runners each get a network namespace with no way out.
Exits with 1 if something is left behind.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import docker
import psutil

from bisectrix.settings import Settings
from bisectrix_runner.sandboxes.docker.containers import OWNER

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fleet.fleet import PACKAGE, RELEASES, Fleet
from tests.support.netns import Network

REPEATS, JOBS_AT_ONCE, ROWS = 10, 4, 5
CELLS = RELEASES[:5]
# It writes a file and leaves a child, and the later releases fail.
SCRIPT = f"""\
import os, {PACKAGE}
open("/tmp/litter", "w").write("x" * 10000)
os.posix_spawnp("sleep", ["sleep", "86399"], os.environ)
print("x" * 2000)
assert {PACKAGE}.MINOR < 3
"""


def some_jobs(fleet, number):
    options = {"axes": {PACKAGE: CELLS}, "repeats": REPEATS}
    jobs = [fleet.submit(f"{SCRIPT}# {number}.{one}", **options) for one in range(JOBS_AT_ONCE)]
    runs = 0
    for job in (fleet.finished(job_id, 900) for job_id in jobs):
        assert [cell["failures"] for cell in job["cells"]] == [0, 0, 0, REPEATS, REPEATS], job
        runs += job["stats"]["runs_executed"]
    return runs


def sample(commands, temporary):
    own = [psutil.Process(command.process.pid) for command in commands]
    everything = [one for parent in own for one in (parent, *parent.children(recursive=True))]

    def megabytes(processes):
        return f"{sum(one.memory_info().rss for one in processes) / 1e6:.0f}"

    return [
        megabytes(own[:1]),
        megabytes(own[1:]),
        megabytes(set(everything) - set(own)),
        len(everything),
        sum(one.num_threads() for one in everything),
        sum(one.num_fds() for one in everything),
        f"{sum(path.lstat().st_blocks for path in temporary.rglob('*')) * 512 / 1e6:.1f}",
    ]


def litter(commands, sandbox):
    """Of runs. Counted while the commands still live, so that their ending hides nothing."""
    caches = [command.folder / "cache" for command in commands]
    found = [
        path for cache in caches for one in ("tmp", "locks") for path in cache.glob(f"{one}/*")
    ]
    found += [
        one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "86399"]
    ]
    if sandbox == "docker":
        pids = {str(command.process.pid) for command in commands}
        with contextlib.closing(docker.from_env()) as engine:
            containers = engine.api.containers(all=True, filters={"label": OWNER})
        found += [one["Names"] for one in containers if one["Labels"][OWNER].split(".")[1] in pids]
    return found


def soak(fleet, options, temporary):
    fleet.serve()
    runners = [fleet.runner(name, 2) for name in ("a", "b") if options.pool == "ray"]
    for runner in runners:
        runner.wait_for("Joined")
    commands = [fleet.service, *runners]
    heads = ["runs", "seconds", "service, MB", "runners, MB", "Ray, MB", "processes", "threads"]
    heads += ["open files", "temporary files, MB"]
    print("|", " | ".join(heads), "|\n|" + " --- |" * len(heads))
    runs, began = 0, time.monotonic()
    for row in range(1, ROWS + 1):
        while runs < options.runs * row / ROWS:
            runs += some_jobs(fleet, runs)
        seconds = round(time.monotonic() - began)
        time.sleep(1)
        print(
            "|",
            " | ".join(map(str, [runs, seconds, *sample(commands, temporary)])),
            "|",
            flush=True,
        )
    left = litter(commands, options.sandbox)
    for command in reversed(commands):
        command.stop()
        left += map(psutil.Process, command.machine.processes())
    return [*left, *temporary.iterdir()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--sandbox", choices=["bubblewrap", "docker"], default="bubblewrap")
    parser.add_argument("--pool", choices=["local", "ray"], default="ray")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/tmp") as temporary,  # short enough for Ray's sockets
        Network() as network,
    ):
        os.environ["TMPDIR"] = temporary
        fleet = Fleet(network, Path(folder), Settings().cache, options.sandbox, options.pool)
        left = soak(fleet, options, Path(temporary))
    print(f"\nContainers, processes and temporary files left behind: {left or 'none'}")
    sys.exit(bool(left))


if __name__ == "__main__":
    main()
