"""Words for axis values, counts and ranges, as findings and progress use them."""

from collections.abc import Mapping, Sequence

from bisectrix.model.cell import ANY_GPU, CUDA, ENV_PREFIX, GPU, NO_GPU, OS, PYTHON

# How a cell's `detail` begins if it is an output. Stored cells have this, and no other mark.
PRINTS = "Prints "
_AXIS_NAMES = {PYTHON: "Python ", CUDA: "CUDA ", OS: "", GPU: ""}
DEVICES = {(GPU, ANY_GPU): "a GPU", (GPU, NO_GPU): "no GPU"}


def setting(axis: str, values: Sequence[str]) -> str:
    """As in "gcc 7 or 8"."""
    if axis.startswith(ENV_PREFIX):
        name = axis.removeprefix(ENV_PREFIX)
        return " or ".join(f"{name}={value}" if value else f"{name} unset" for value in values)
    named = (DEVICES.get((axis, value), value) for value in values)
    return _AXIS_NAMES.get(axis, f"{axis} ") + " or ".join(named)


def settings(conditions: Mapping[str, Sequence[str]], joined_by: str = "and") -> str:
    return f" {joined_by} ".join(setting(axis, values) for axis, values in conditions.items())


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def span(values: Sequence[str]) -> str:
    return " and ".join(values) if len(values) <= 2 else f"{values[0]} to {values[-1]}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."
