"""Makes `torch.compile` use another backend. Runs in a sandbox, on any Python from 3.6.

The file beside this one lists the backend, or "none" for no compiling, and then perhaps a subsystem
that torch's own `compiler_bisector` is to turn off.
"""

import json
import os
import sys
from typing import Any


def start() -> None:
    if _TorchFinder not in sys.meta_path:  # a virtual environment's .pth files are read twice
        sys.meta_path.insert(0, _TorchFinder)


class _TorchFinder:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        others = [one for one in sys.meta_path if one is not cls] if name == "torch" else []
        spec = next(filter(None, (one.find_spec(name, path) for one in others)), None)  # type: Any
        if spec:
            execute = spec.loader.exec_module

            def exec_module(torch: Any) -> None:
                execute(torch)
                torch.compile = _with_backend(torch.compile)

            spec.loader.exec_module = exec_module
        return spec


def _with_backend(compile: Any) -> Any:
    with open(__file__.replace(".py", ".json")) as file:
        backend, *subsystems = json.load(file)
    for subsystem in subsystems:
        os.environ.update(
            TORCH_BISECT_BACKEND=backend, TORCH_BISECT_SUBSYSTEM=subsystem, TORCH_BISECT_MAX="0"
        )

    def forced(*model: Any, **options: Any) -> Any:
        # Such functions as torch.cond compile for reasons of their own.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("torch.") and caller != "torch.nn.modules.module":
            return compile(*model, **options)
        if backend == "none":
            return next(iter(model), options.get("model")) or (lambda function: function)
        if backend != options.get("backend", "inductor"):
            options.pop("mode", None)
            options.pop("options", None)
        return compile(*model, **dict(options, backend=backend))

    return forced
