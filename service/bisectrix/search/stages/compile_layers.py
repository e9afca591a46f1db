"""Finds the layer of `torch.compile` in which a bug first shows: that decides who owns it."""

import re

from packaging.version import Version

from bisectrix.judge.verdicts import BUG, PASS
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.notes import joined
from bisectrix.model.symptom import Costlier
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.claims import Addition
from bisectrix.search.stages.trials import Trials

_DOING = "Comparing the backends of torch.compile"
_COMPILES = re.compile(
    r"(?m)^[^#\n]*(?:\btorch\.compile\b|(?<!\bre)\.compile\(|torch import .{0,200}compile)"
)
# Each backend runs one more layer than the one before it.
_LAYERS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", "inductor": "Inductor"}
# What torch._inductor.compiler_bisector turns off by a variable, in its own order.
_SUBSYSTEMS = ("joint_graph_passes", "post_grad_passes", "lowerings")
_HAS_BISECTOR, _CHEAP_SECONDS = Version("2.6.dev0"), 60


def compare_backends(trials: Trials, bad: Cell) -> Addition:
    state, seen = trials.state, trials.state.observed(bad)
    code = [state.reading.script, *state.reading.files.values()] if state.reading else [seen.script]
    compiles = "torch" in seen.versions and any(map(_COMPILES.search, code))
    # Each backend has its own speed and memory.
    if not compiles or isinstance(state.choice.symptom, Costlier):
        return Addition()
    try:
        return _compare(trials, bad)
    except GaveUp as stop:
        return Addition(notes=(joined("The backends were not compared.", stop.args[0]),))


def _compare(trials: Trials, bad: Cell) -> Addition:
    def cell(*setting: str) -> Cell:
        return bad.with_overlay(Overlay(OverlayKind.BACKEND, "torch", parts=setting))

    backends = ["none", *_LAYERS]
    trials.once(map(cell, backends), _DOING)
    results = {backend: trials.proved(cell(backend), _DOING) for backend in backends}
    if results.pop("none") is BUG:
        return Addition("It shows with torch.compile turned off too.")
    failing, passing = ([b for b in results if results[b] is found] for found in (BUG, PASS))
    if not failing:
        return Addition(notes=("It did not show with the eager, aot_eager or inductor backend.",))
    first = failing[0]
    before = backends[backends.index(first) - 1]
    summary = f"With torch.compile it fails on {_listed(failing)}"
    if passing:
        summary += f" but passes on {_listed(passing)}"
    if trials.contrast(cell(before), cell(first), _DOING):
        summary += f", so it first shows in {_LAYERS[first]}"
    seen = trials.state.observed(bad)
    is_cheap = min(run.seconds for run in seen.runs) <= _CHEAP_SECONDS
    if first == "inductor" and is_cheap and Version(seen.versions["torch"]) >= _HAS_BISECTOR:
        curing = (x for x in _SUBSYSTEMS if trials.contrast(cell(first, x), cell(first), _DOING))
        if subsystem := next(curing, None):
            summary += f". It passes when torch's compiler bisector turns off {subsystem}"
    workarounds = tuple(f'Compile with backend="{one}".' for one in passing[-1:])
    return Addition(f"{summary}.", workarounds=workarounds, conditions={"compile_backend": failing})


def _listed(backends: list[str]) -> str:
    *others, last = backends
    return f"{', '.join(others)} and {last}" if others else last
