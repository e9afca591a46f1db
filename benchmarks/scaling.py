"""Speed-up from 1 to 16 slots, and the cost of dispatch, with sleeping scripts in real sandboxes.

    python benchmarks/scaling.py [--sandbox docker] [--pool local] [--sleep SECONDS]

Needs root: the service and its runners each get a network namespace with no way out.
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from bisectrix.app import App
from bisectrix.inputs.options import parse_request
from bisectrix.jobs.manager import Jobs
from bisectrix.settings import Settings
from bisectrix_runner.contract import Needs, Run
from bisectrix_runner.execute import Executor
from bisectrix_runner.pools.local import LocalPool
from bisectrix_runner.pools.ray.agent import Agent
from bisectrix_runner.pools.ray.pool import RayPool

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fleet.fleet import PACKAGE
from tests.runner.support import PYTHON, seed_cache
from tests.support.fake_executor import a_task, ignore, until
from tests.support.netns import Network
from tests.support.wheels import build_wheel

SLOTS = (1, 4, 16)
SLOTS_OF_A_RUNNER = 4
RUNS_OF_A_SLOT = 3
DISPATCHES = 40


class TimedExecutor(Executor):
    last_seconds = 0.0

    def execute(self, *call):
        began = time.perf_counter()
        outcome = super().execute(*call)
        TimedExecutor.last_seconds = time.perf_counter() - began
        return outcome


@contextmanager
def pool_of(kind, slots, settings):
    config = settings.runner_config()
    if kind == "local":
        with closing(LocalPool(replace(config, slots=slots), TimedExecutor)) as pool:
            yield pool
        return
    with Network() as network, ExitStack() as stack, tempfile.TemporaryDirectory() as state:
        head, token = network.machine(), uuid.uuid4().hex
        with head.inside():
            pool = RayPool(
                config,
                address=None,
                host=head.address,
                port=6379,
                token=token,
                state_dir=Path(state),
            )
        stack.callback(pool.close)
        for number in range(0, slots, SLOTS_OF_A_RUNNER):
            own = replace(config, name=f"runner-{number}", slots=min(slots, SLOTS_OF_A_RUNNER))
            agent = Agent(own, address=head.address, token=token, make_executor=TimedExecutor)
            thread = threading.Thread(target=agent.serve)
            with network.machine().inside():
                thread.start()
            stack.callback(thread.join)
            stack.callback(agent.leave)
        until(lambda: sum(runner.slots for runner in pool.runners()) == slots, 120)
        yield pool


def runs_a_second(app, pool, runs, sleep):
    """One grid job, from its request to its end."""
    script = f"import time, {PACKAGE}; time.sleep({sleep})  # {uuid.uuid4()}"
    axes = {"env.CELL": [str(number) for number in range(runs)], PACKAGE: ["1.0"]}
    request = parse_request({"script": script, "python": PYTHON, "axes": axes})
    jobs = Jobs(app.settings, app.database, app.catalog, pool)
    began = time.perf_counter()
    with jobs.running(request) as worker:
        worker.join()
    seconds = time.perf_counter() - began
    job = jobs.store.get(worker.job_id)
    assert [cell.verdict for cell in job.cells] == ["pass"] * runs, job.error or job.cells
    assert job.stats.runs_executed == runs
    return runs / seconds


def dispatch_ms(pool, sandbox):
    """From `submit` to its result, less the time in the executor's run. And that time."""
    task = replace(a_task("pass", python=PYTHON), needs=Needs(sandbox))
    outside, inside = [], []
    for _ in range(DISPATCHES + 1):
        began = time.perf_counter()
        outcome = pool.submit(task, ignore).result()
        outside.append(1000 * (time.perf_counter() - began - TimedExecutor.last_seconds))
        inside.append(1000 * TimedExecutor.last_seconds)
        assert isinstance(outcome, Run), outcome
    return outside[1:], inside[1:]  # the first builds the environment


def row(app, kind, sleep):
    rates = []
    for slots in SLOTS:
        with pool_of(kind, slots, app.settings) as pool:
            runs_a_second(app, pool, 1, 0)
            if slots == 1:
                outside, inside = dispatch_ms(pool, app.settings.runner_config().sandbox)
            rates.append(runs_a_second(app, pool, slots * RUNS_OF_A_SLOT, sleep))
    speed_ups = [
        f"{rate / rates[0]:.1f} ({rate / rates[0] / slots:.0%})"
        for slots, rate in zip(SLOTS[1:], rates[1:], strict=True)
    ]
    median, high = statistics.median(outside), statistics.quantiles(outside, n=20)[-1]
    return [*speed_ups, f"{median:.0f} / {high:.0f} ms", f"{statistics.median(inside):.0f} ms"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sandbox", choices=["bubblewrap", "docker"], action="append")
    parser.add_argument("--pool", choices=["local", "ray"], action="append")
    parser.add_argument("--sleep", type=float, default=5)
    options = parser.parse_args()
    heads = ["sandbox", "pool", *(f"speed-up, {slots} slots" for slots in SLOTS[1:])]
    heads += ["dispatch, median / 95th", "an empty run"]
    print("|", " | ".join(heads), "|\n|" + " --- |" * len(heads))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_wheel(folder / "wheels", PACKAGE, "1.0")
        seed_cache(Settings().cache, folder / "cache")
        places = {"home": folder, "cache": folder / "cache", "index": str(folder / "wheels")}
        for sandbox in options.sandbox or ["bubblewrap", "docker"]:
            for kind in options.pool or ["local", "ray"]:
                with App(Settings(sandbox=sandbox, **places)) as app:
                    cells = [sandbox, kind, *row(app, kind, options.sleep)]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
