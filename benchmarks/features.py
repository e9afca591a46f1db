"""Times each feature through the command line, REST and MCP, on a small input and a large one.

    python benchmarks/features.py [FEATURE...]

The large input has ten times the releases, modules, commits, statements, lines of output, words of
the report and cells. Runs go one at a time, so the scripts' own time can be taken off: what is left
is Bisectrix's. Each door has a home of its own, and the environments are built beforehand.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.git_server import GitServer
from tests.support.history import History, core
from tests.support.service import BISECTRIX, Service

PYTHON = "{}.{}".format(*sys.version_info)
CHECK = 'from gadget.core import total\nassert total([1, 2]) == 3, "wrong total"\n'


class Inputs:
    """A package with a bug in the middle third of its history, and what people would send."""

    def __init__(self, folder, size):
        self.folder, count = folder, 9 * size
        self.history = history = History(folder / "repository", folder / "wheels")
        for number in range(count):
            modules = {f"part{n}": f"def part():\n    return {number}\n" for n in range(20 * size)}
            history.commit("Renumber", **modules)
            if number in (count // 3, 2 * count // 3):
                history.noise(5 * size)
                add = "sum(numbers) + 1" if number == count // 3 else "sum(numbers)"
                history.commit("Change add", core=core(add=add))
                history.noise(5 * size)
            self.wheel = history.release(f"1.{number}")
        self.bad = f"1.{count // 2}"
        self.prints = f"for n in range({2000 * size}):\n    print('step', n, n / 7)\n{CHECK}"
        self.long = "".join(f"value{n} = {n}\n" for n in range(30 * size)) + CHECK
        prose = "We noticed it while we were updating our service last week.\n\n" * 20 * size
        self.report = (
            f"# Wrong total\n\n{prose}With gadget {self.bad}:\n\n```python\n"
            ">>> from gadget.core import total\n>>> total([1, 2])\n4\n```\n\nIt should be 3.\n"
        )
        self.values = [str(n) for n in range(10 * size)]

    def jobs(self, repository):
        """For each feature: its command, its text, its options and what its finding must have."""
        usual = {"bad": self.bad, "stop_at": "release"}
        whole = {"bad": self.bad}
        return {
            "triage as pasted": ("triage", self.report, {}, "fixed_in"),
            "a script that prints": ("bisect", self.prints, usual, "fixed_in"),
            "grid": ("grid", CHECK, {"axes": {"gadget": [self.bad], "env.N": self.values}}, None),
            "shrink": ("bisect", self.long, usual | {"shrink": True}, "shrunk_script"),
            "commit": ("bisect", f"{CHECK}# 2\n", whole | {"repo": repository}, "change"),
            "function": ("bisect", f"{CHECK}# 1\n", whole, "change"),
        }


class CommandLine:
    def __init__(self, stack, service):
        self.home, self._environment = service.home, service.environment

    def command(self, *arguments):
        done = subprocess.run([BISECTRIX, *arguments], env=self._environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def job(self, kind, text, options):
        (file := self.home.with_name("report.md" if kind == "triage" else "repro.py")).write_text(
            text
        )
        flags = []
        for name, value in options.items():
            if name == "axes":
                flags += [f"--axis={axis}={','.join(values)}" for axis, values in value.items()]
            else:
                flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
        return json.loads(self.command(kind, file, *flags, "--json"))

    def others(self, job, wheel):
        return {
            "verify": lambda: self.command("verify", job, "--wheel", wheel),
            "export": lambda: self.command("export", job, "-o", self.home.with_name("export")),
            "backup": lambda: self.command("backup", self.home.with_name("backup")),
        }


class Rest:
    def __init__(self, stack, service):
        self._service = stack.enter_context(service)
        self._client = service.client

    def job(self, kind, text, options):
        path, field = ("triage", "body") if kind == "triage" else ("jobs", "script")
        answer = self._client.post(f"/api/v1/{path}?wait=280", json={field: text} | options)
        return answer.raise_for_status().json()

    def others(self, job, wheel):
        def get(path):
            return lambda: self._client.get(path).raise_for_status()

        def verify():
            path = f"/api/v1/jobs/{job}/verify/wheel?wait=280"
            assert self._client.post(path, content=wheel.read_bytes()).json()["verdict"] == "pass"

        found = self._service.job(job)
        cell = next(one["number"] for one in found["cells"] if one["verdict"] == "fail")
        pages = {
            "home": "/",
            "form": "/new",
            "job": f"/jobs/{job}",
            "cell": f"/jobs/{job}/cells/{cell}",
            "grid": "/grid?package=gadget",
            "release": f"/releases/gadget/{found['finding']['first_bad']}",
            "bug": f"/bugs/{found['finding']['bug']}",
        }
        export = get(f"/api/v1/jobs/{job}/cells/{cell}/export.tar.gz")
        others = {"verify": verify, "export": export}
        return others | {f"the {name} page": get(path) for name, path in pages.items()}


class Agent:
    def __init__(self, stack, service):
        arguments = ["mcp", "--wheels", service.settings["index"]]
        server = StdioServerParameters(command=BISECTRIX, args=arguments, env=service.environment)
        self._portal = stack.enter_context(start_blocking_portal())
        self._client = stack.enter_context(self._portal.wrap_async_context_manager(Client(server)))

    def call(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments | {"wait": 280})
        assert not result.is_error, result.content
        return result.structured_content

    def job(self, kind, text, options):
        if kind == "triage":
            return self.call("triage", report=text, options=options)
        return self.call("bisect", script=text, options=options)

    def others(self, job, wheel):
        return {"verify": lambda: self.call("verify", job=job, wheel=wheel.name)}


DOORS = {"command line": CommandLine, "REST": Rest, "MCP": Agent}


def scripts_seconds(home):
    with closing(sqlite3.connect(home / "bisectrix.db")) as database:
        return database.execute("select total(seconds) from run").fetchone()[0]


def through(door, service, inputs, repository, wanted):
    """Yields each feature with the seconds that are Bisectrix's, and those of the scripts."""

    def timed(work, *arguments):
        before, began = scripts_seconds(service.home), time.perf_counter()
        result = work(*arguments)
        seconds, scripts = time.perf_counter() - began, scripts_seconds(service.home) - before
        return result, (seconds - scripts, scripts)

    job = None
    for name, (kind, text, options, field) in inputs.jobs(repository).items():
        if not wanted or name in wanted or name == "function":
            job, seconds = timed(door.job, kind, text, options | {"python": PYTHON})
            assert job["state"] == "done" and (not field or job["finding"][field]), job
            assert name != "commit" or job["finding"]["change"]["commit"], job["finding"]
            yield name, seconds
    for name, work in door.others(job["id"], inputs.wheel).items():
        if not wanted or name in wanted:
            yield name, timed(work)[1]


def measure(folder, size, wanted):
    inputs, found = Inputs(folder, size), {}
    with GitServer(inputs.history.folder, folder / "certificate.pem") as git:
        os.environ |= git.variables
        settings = {"index": str(folder / "wheels"), "repo_hosts": git.host, "slots": 1}
        settings["sandbox"] = os.environ.get("BISECTRIX_SANDBOX", "bubblewrap")
        warm = CommandLine(None, Service(folder / "warm", folder / "cache", **settings))
        warm.job("bisect", CHECK, {"python": PYTHON, "exhaustive": True, "repo": git.url})
        for number, (name, kind) in enumerate(DOORS.items()):
            (folder / str(number)).mkdir()
            service = Service(folder / str(number) / "home", folder / "cache", **settings)
            with ExitStack() as stack:
                rows = through(kind(stack, service), service, inputs, git.url, wanted)
                found |= {(feature, name): seconds for feature, seconds in rows}
    return found


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("features", nargs="*")
    wanted, sizes = parser.parse_args().features, []
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            sizes.append(measure(Path(folder), size, wanted))
    small, large = sizes
    print("| feature | " + " | ".join(DOORS) + " | the scripts | growth |")
    print("| --- " * (len(DOORS) + 3) + "|")
    for feature in dict.fromkeys(feature for feature, _ in small):
        keys = [(feature, door) for door in DOORS]
        ours = [f"{small[k][0]:.2f} / {large[k][0]:.2f}" if k in small else "" for k in keys]
        key = next(key for key in keys if key in small)
        scripts = f"{small[key][1]:.2f} / {large[key][1]:.2f}" if small[key][1] else ""
        growth = max(large[key][0] / small[key][0] for key in keys if key in small)
        print(f"| {feature} | " + " | ".join(ours) + f" | {scripts} | {growth:.1f} |")


if __name__ == "__main__":
    main()
