"""gcc, nvcc and CUDA's libraries: the base's own where it has them, else conda-forge's."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from bisectrix_runner.contract import Base, Limits, Run
from bisectrix_runner.environments import recipes
from bisectrix_runner.environments.entries import CacheEntry
from bisectrix_runner.launch import BindMount, Launch, Layer, Python, guest_launch
from bisectrix_runner.obstacles import LostError, UnbuildableError, tail_of

# What a base has of "compilers", "nvcc" and "libraries". In each list the default is first.
InstalledTools = Mapping[str, Sequence[Mapping[str, str]]]


def list_tools(python: Python, start: Callable[[Launch], Run]) -> InstalledTools:
    run = start(guest_launch(python, [python.layer], Limits(), "list_tools.py"))
    if run.exit_code != 0:
        message = tail_of(run.stderr) or run.ending
        raise LostError(f"The base's compilers could not be listed: {message}.")
    return dict(json.loads(run.stdout))


@dataclass(frozen=True)
class Toolchain:
    installed: InstalledTools
    install: Callable[[recipes.Recipe], CacheEntry]
    driver_cuda: str | None

    def layers(self, base: Base, *, preinstalled: bool) -> list[Layer]:
        layers, newest_gcc, libraries = [], None, base.cuda_libraries
        if base.nvcc:
            layer, guard = self._nvcc(base.nvcc)
            layers.append(layer)
            newest_gcc = next(map(int, re.findall(r"#if __GNUC__ > (\d+)", guard)), None)
            if libraries == "any":
                libraries = ".".join(layer.facts["nvcc"].split(".")[:2])
        if libraries:
            layers.append(self._libraries(libraries, base.cudnn, preinstalled))
        if base.compiles or base.gcc or base.nvcc:
            layers.insert(0, self._gcc(base.gcc, newest_gcc or 99))
        return layers

    def _gcc(self, wanted: str | None, newest: int) -> Layer:
        for found in self._having("compilers", wanted):
            if wanted or int(found["version"].split(".")[0]) <= newest:
                layer = recipes.compiler_layer(found["gcc"], found["gxx"])
                return replace(layer, facts={"gcc": f"{found['version']} (base)"})
        return self._from_conda(recipes.gcc(wanted or str(min(newest, int(recipes.DEFAULT_GCC)))))

    def _nvcc(self, wanted: str) -> tuple[Layer, str]:
        """The layer, and the lines of nvcc's header that say which gcc is too new for it."""
        for found in self._having("nvcc", wanted):
            home = found["home"]
            layer = Layer(
                search={"PATH": () if home == "/usr" else (f"{home}/bin",)},
                variables={"CUDA_HOME": home, "CUDA_PATH": home},
                facts={"nvcc": f"{found['version']} (base)"},
            )
            return layer, found["guard"]
        if wanted.startswith(("9.", "10.", "11.")):
            raise UnbuildableError(
                f"This base has no nvcc {wanted}, and conda-forge has none before 12.0. Use "
                "--sandbox docker with an os that NVIDIA has such an image for, or install that "
                f"toolkit as /usr/local/cuda-{wanted}."
            )
        layer = self._from_conda(recipes.nvcc(wanted, self.driver_cuda))
        header = layer.mounts[0].source / recipes.CUDA_TARGET / "include/crt/host_config.h"
        return layer, header.read_text(errors="replace") if header.exists() else ""

    def _libraries(self, wanted: str, cudnn: str | None, preinstalled: bool) -> Layer:
        for found in [] if cudnn else self._having("libraries", wanted):
            return Layer(
                search={"LD_LIBRARY_PATH": (found["folder"],)},
                variables={"CUDA_PATH": found["home"]},
                facts={"cuda_libraries": f"{found['version']} (base)"},
            )
        if preinstalled and not cudnn:
            return Layer()  # it was installed to work with what this machine has
        return self._from_conda(recipes.cuda_libraries(wanted, cudnn))

    def _having(self, tool: str, wanted: str | None) -> list[Mapping[str, str]]:
        start = "" if wanted in (None, "any") else f"{wanted}."
        return [one for one in self.installed[tool] if f"{one['version']}.".startswith(start)]

    def _from_conda(self, recipe: recipes.Recipe) -> Layer:
        entry = self.install(recipe)
        facts = {fact: f"{entry.notes[name]} (conda-forge)" for fact, name in recipe.facts.items()}
        mount = BindMount(entry.root, recipe.inside or "")
        return replace(recipe.layer, mounts=(mount,), facts=facts)
