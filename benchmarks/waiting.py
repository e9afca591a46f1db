"""What a run waits for, in this installation against another, such as the last release.

    python benchmarks/waiting.py PATH/TO/OTHER/bin/bisectrix [--rounds N]

The two take turns, each with a cache of its own. Figures are medians of the time on the clock.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# Prints the time in words that do not make it count as a script that measures.
NOW = "import time\nprint('at', getattr(time, 'time')())\n"


@dataclass
class Side:
    program: Path
    folder: Path

    def grid(self, script: str, *options: str, sandbox: str = "bubblewrap") -> list[float]:
        """The seconds from the command's start until the end of its first run, and its own end."""
        (self.folder / "script.py").write_text(script + NOW)
        options += ("--python", "3.11", "--sandbox", sandbox, "--fresh", "--json")
        began = time.time()
        job = json.loads(self._command("grid", "script.py", *options))
        ended = time.time()
        assert [cell["verdict"] for cell in job["cells"]] == ["pass"], job
        times = re.findall(r"at (\d{10}\.\d+)", self._command("show", job["id"], "--cell", "1"))
        return [min(map(float, times)) - began, ended - began]

    def _command(self, *arguments: str) -> str:
        folders = {"BISECTRIX_HOME": "home", "BISECTRIX_CACHE": "cache"}
        settings = os.environ | {name: str(self.folder / part) for name, part in folders.items()}
        command = [str(self.program), *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=settings, capture_output=True, text=True, check=True
        ).stdout

    def scipy(self, release: str) -> list[float]:
        return self.grid("import scipy.stats\n", "--axis", f"scipy={release}")

    def forget(self, *parts: str) -> None:
        """Also all bytecode of packages, wherever this side keeps it."""
        cache = self.folder / "cache"
        compiled = [cache / "bytecode", *cache.glob("wheels/**/__pycache__")]
        for folder in [*compiled, *(cache / part for part in parts)]:
            shutil.rmtree(folder, ignore_errors=True)


def start(side: Side) -> float:
    return side.grid("import packaging\n", "--axis", "packaging=23.1")[0]


def new_environment(side: Side) -> float:
    side.forget("environments")
    return side.scipy("1.11.1")[0]


def next_patch(side: Side) -> float:
    new_environment(side)
    return side.scipy("1.11.2")[0]


def cold(side: Side) -> float:
    side.forget("environments", "wheels")
    return side.scipy("1.11.1")[0]


def containers(side: Side) -> float:
    options = ["--axis", "env.X=1", "--repeats", "10"]
    return side.grid("import time\ntime.sleep(0.5)\n", *options, sandbox="docker")[1]


CASES: dict[str, Callable[[Side], float]] = {
    "the first run of a command, all cached": start,
    "the first run in a new SciPy environment": new_environment,
    "the same in the next patch release": next_patch,
    "the same with the wheels still to download": cold,
    "ten runs of half a second, under Docker": containers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        sides = [Side(Path(sys.executable).with_name("bisectrix"), Path(ours))]
        sides.append(Side(options.other.absolute(), Path(theirs)))
        print("| the wait for | this | the other | ratio |\n| --- | --- | --- | --- |")
        for name, case in CASES.items():
            rounds = [[case(side) for side in sides] for _ in range(options.rounds + 1)][1:]
            this, other = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {name} | {this:.2f} s | {other:.2f} s | {this / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
