"""Searches made-up histories with the real observers, as plain processes and with no index."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.search_world import World, space_of
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.model.cell import OverlayKind
from bisectrix.model.patched import patched_request, readings_of
from bisectrix.model.space import Criteria
from bisectrix.propose import extract, to_request
from bisectrix_runner import guest
from bisectrix_runner.contract import SCRIPT_NAMES, Ending, Language, Run
from bisectrix_runner.sandboxes.step_records import read_steps

GUEST = Path(guest.__file__).parent


class MadeUp:
    """A case has the form of those in benchmarks/bug_reports/made-up.toml. In place of a report it
    may have `request`, with a script and its options.
    """

    def __init__(self, folder):
        self.folder = folder

    def world(self, case):
        if "report" in case:
            request = to_request(extract(case["report"], {}, {"package": "demo"}))
        else:
            request = read_script(parse_request(case["request"]))[0]
        reported = request.reported
        releases = [f"1.{number}" for number in range(len(case["history"]))]
        space = space_of(
            releases,
            good=request.good,
            bad=request.bad,
            criteria=Criteria(
                request.expect, passages=tuple(reported.passages if reported else ())
            ),
            readings=tuple(readings_of(request)),
            pins=tuple(request.pins),
            max_runs=80,
        )

        def lock(cell):
            pins = dict(one.split("==") for one in cell.patch.requirements if "==" in one)
            others = {name: pins.get(name, max(case[name])) for name in case.get("requires", ())}
            return {"demo": cell.axes["demo"], **others}

        @functools.cache
        def run(letter, patch, others):
            packages = {name: case[name][version] for name, version in others}
            return self.run(patched_request(request, patch), demo=case["code"][letter], **packages)

        def behave(cell):
            others = tuple(lock(cell).items())[1:]
            execute = run.__wrapped__ if "random" in request.script else run
            is_own = cell.patch.overlay.kind is OverlayKind.OWN_BUILD
            letter = "own" if is_own else case["history"][releases.index(cell.axes["demo"])]
            return execute(letter, cell.patch, others)

        return World(space, behave, lock)

    def run(self, request, **packages):
        for name, source in packages.items():
            (self.folder / "site-packages" / name).mkdir(parents=True, exist_ok=True)
            (self.folder / "site-packages" / name / "__init__.py").write_text(source)
        script = self.folder / SCRIPT_NAMES[request.language or Language.PYTHON]
        for name, text in {**request.files, script.name: request.script}.items():
            (self.folder / name).write_text(text)
        is_shell = request.language is Language.SHELL
        mode = "session" if request.reported else "steps"
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "PYTHONPATH": f"{self.folder}/site-packages:{GUEST}",
            **dict.fromkeys(["PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"], "1"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            **({"BASH_ENV": str(GUEST / "observer.sh")} if is_shell else {}),
        }
        start = ["bash"] if is_shell else [sys.executable, GUEST / "observer.py", mode]
        done = subprocess.run(
            [*start, script],
            cwd=self.folder,
            env=variables | request.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        stdout, stderr, steps = read_steps(done.stdout, done.stderr, request.script, request.expect)
        facts = {"shell": "bash"} if is_shell else {}
        return Run(
            Ending.EXITED, done.returncode, None, stdout, stderr, 0.3, facts=facts, steps=steps
        )


@pytest.fixture
def made_up(tmp_path):
    return MadeUp(tmp_path)
