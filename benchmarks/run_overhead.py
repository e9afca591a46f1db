"""What Bisectrix adds to one run: an empty script, through the runner and without it.

    python benchmarks/run_overhead.py [--rounds N] [--cache FOLDER]

The two sides take turns, so that both meet the same load. Figures are medians.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bisectrix_runner.config import DEFAULT_BASE_IMAGE, RunnerConfig
from bisectrix_runner.contract import Language, Lock, Needs, Run, SandboxKind, Task
from bisectrix_runner.execute import Executor

PYTHON = "3.11"


def milliseconds(rounds: int, *sides: Callable[[], object]) -> list[float]:
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, taken in zip(sides, times, strict=True):
            began = time.perf_counter()
            side()
            taken.append(1000 * (time.perf_counter() - began))
    return [statistics.median(taken[1:]) for taken in times]


def row(executor: Executor, kind: SandboxKind, cache: Path, rounds: int) -> str:
    task = Task("", Language.PYTHON, Lock(PYTHON), Needs(kind))

    def ours() -> None:
        run = executor.execute(task, lambda _: None, threading.Event())
        if not (isinstance(run, Run) and run.exit_code == 0):
            raise SystemExit(f"The run failed: {run}")

    ours()
    python = next(cache.glob(f"pythons/python-{PYTHON}-*/root"))
    if kind is SandboxKind.DOCKER:
        command = ["docker", "run", "--rm", "--network", "none", "-v", f"{python}:/python:ro"]
        command += [DEFAULT_BASE_IMAGE, "/python/bin/python3", "-c", ""]
    else:
        command = [str(python / "bin/python3"), "-I", "-c", ""]
    with_us, bare = milliseconds(rounds, ours, lambda: subprocess.run(command, check=True))
    if kind is SandboxKind.DOCKER:
        against, cost, target = "`docker run --rm`", f"{with_us / bare:.2f}x", "1.1x"
    else:
        against, cost, target = "the same Python, unconfined", f"{with_us - bare:.0f} ms", "30 ms"
    return f"| {kind} | {with_us:.0f} ms | {against}: {bare:.0f} ms | {cost} | {target} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--cache", type=Path, help="default: a temporary one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        cache = (options.cache or Path(temporary)).absolute()
        print(
            "| sandbox | one run | against | our cost | target |\n| --- | --- | --- | --- | --- |"
        )
        for kind in (SandboxKind.BUBBLEWRAP, SandboxKind.DOCKER):
            executor = Executor(RunnerConfig(cache, sandbox=kind))
            missing = executor.describe().missing_sandboxes.get(kind)
            if kind is SandboxKind.DOCKER and not shutil.which("docker"):
                missing = missing or "There is no `docker` command to compare with."
            if missing:
                print(f"| {kind} | not measured | {missing} | | |")
            else:
                print(row(executor, kind, cache, options.rounds))
            executor.close()


if __name__ == "__main__":
    main()
