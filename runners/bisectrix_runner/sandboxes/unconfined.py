"""The sandbox `none`: limits and a clean environment, but the script can do all that we can."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from bisectrix_runner.contract import Run
from bisectrix_runner.launch import DRIVER, ENVIRONMENT, RUN, TMP, WORK, Launch, Layer
from bisectrix_runner.obstacles import CancelFlag
from bisectrix_runner.sandboxes.interface import Root, Sandbox
from bisectrix_runner.sandboxes.supervisor_output import supervise
from bisectrix_runner.sandboxes.supervisor_request import write_request
from bisectrix_runner.scratch import scratch


class Unconfined(Sandbox):
    def run(self, launch: Launch, root: Root, cancel: CancelFlag) -> Run:
        visible = ",".join(launch.gpus.uuids)
        own = Layer(variables={"CUDA_VISIBLE_DEVICES": visible, "PYTHONDONTWRITEBYTECODE": "1"})
        layers = [*launch.layers, launch.gpus.driver, own]
        with scratch(self._config.cache) as folder:
            places = {mount.target: mount.source for layer in layers for mount in layer.mounts}
            environment = places.get(ENVIRONMENT)
            for inside in (WORK, TMP, RUN, DRIVER, ENVIRONMENT):
                places[inside] = folder / Path(inside).name
                places[inside].mkdir()
            for target, source in places.items():
                if target.startswith(f"{DRIVER}/"):
                    (places[DRIVER] / Path(target).name).symlink_to(source)
            locate = _locator(places)
            if environment:
                _relocate(environment, places[ENVIRONMENT], locate)
            command = write_request(places[RUN], launch, layers, root, locate=locate)
            return supervise(command, launch, cancel).run()


def _locator(places: Mapping[str, Path]) -> Callable[[str], str]:
    """Turns paths as a sandbox would show them into the host's."""
    longest_first = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\s:=])(?:{longest_first})(?![^\s:/])")
    return lambda text: pattern.sub(lambda match: str(places[match[0]]), text)


def _relocate(environment: Path, copy: Path, locate: Callable[[str], str]) -> None:
    """An environment names its Python by the path inside a sandbox. This one names the real one."""
    for entry in environment.iterdir():
        if entry.name not in ("bin", "pyvenv.cfg"):
            (copy / entry.name).symlink_to(entry)
    (copy / "pyvenv.cfg").write_text(locate((environment / "pyvenv.cfg").read_text()))
    (copy / "bin").mkdir()
    for program in (environment / "bin").iterdir():
        twin = copy / "bin" / program.name
        if program.is_symlink():
            twin.symlink_to(locate(str(program.readlink())))
        elif program.is_file():
            twin.hardlink_to(program)  # a console script looks for Python beside its real path
