"""Makes a wheel of a source archive, as a run like any other: in a sandbox, and offline."""

from collections.abc import Mapping
from pathlib import Path

from bisectrix.jobs.loop.executor import JobExecutor
from bisectrix.jobs.setup.job_setup import Platform
from bisectrix.jobs.setup.services import Services
from bisectrix.model.errors import Unavailable
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import Base, Ending, Language, Limits, Needs, NoRun, Obstacle, Task

_SECONDS = 600


def build_wheel(
    services: Services,
    executor: JobExecutor,
    platform: Platform,
    build: SourceBuild,
    *,
    seconds: float = _SECONDS,
    compiles: bool = False,  # it is known to need a compiler
    variables: Mapping[str, str] | None = None,
) -> tuple[str, bytes] | str:
    """The wheel's name and content, or why there is none."""
    settings = services.settings
    # Most such packages are pure Python, and a compiler is a large download.
    for base in (Base(), Base(compiles=True))[compiles:]:
        outcome = executor.execute(
            Task(
                script=build.script,
                language=Language.PYTHON,
                lock=build.build_lock,
                needs=Needs(platform.sandbox),
                base=base,
                files=build.files,
                variables=variables or {},
                limits=Limits(seconds, settings.memory, settings.run_processes, settings.run_disk),
                default_base=platform.default_base,
                collect="dist/*.whl",
                group=executor.job_id,
            )
        )
        if isinstance(outcome, NoRun):
            if outcome.obstacle is Obstacle.UNRUNNABLE:
                # A runner's trouble, which the catalog would keep as the package's failed build.
                raise Unavailable(outcome.reason)
            return outcome.reason
        if outcome.exit_code == 0 and len(outcome.collected) == 1:
            [(path, content)] = outcome.collected.items()
            return Path(path).name, content
        if outcome.ending is Ending.TIMED_OUT:
            return f"It took over {seconds:g} seconds."
        output = outcome.stdout + outcome.stderr
        last_line = "".join(output.strip().splitlines()[-1:])
        reason = last_line[:300] or f"The build ended as {outcome.ending.replace('_', ' ')}."
        if not any(sign in output for sign in ("gcc", "g++", "'cc'", "ompiler")):
            break
    return reason
