"""A cell: one value on each axis."""
# ruff: noqa: RUF009 (`described` makes a field)

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, replace
from enum import StrEnum
from typing import Any

PYTHON, CUDA, OS, GCC, GPU = "python", "cuda", "os", "gcc", "gpu"
PLATFORM_AXES = (PYTHON, CUDA, OS, GCC, GPU)
ENV_PREFIX = "env."  # on such an axis the empty value leaves the variable unset
ANY_GPU = "any"  # on the gpu axis: one GPU of whichever kind fits
NO_GPU = "none"  # only in a finding's conditions: the bug shows on the CPU and not on a GPU


def described(description: str, default: Any = MISSING) -> Any:
    """A dataclass's field, with its description for the API's schema."""
    return field(default=default, metadata={"description": description})


def is_package_axis(name: str) -> bool:
    return name not in PLATFORM_AXES and not name.startswith(ENV_PREFIX)


class Dependencies(StrEnum):
    OF_THE_DAY = "of_the_day"
    TODAY = "today"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    FLAKY = "flaky"
    OTHER = "other"
    UNBUILDABLE = "unbuildable"
    UNRUNNABLE = "unrunnable"

    @property
    def shows_bug(self) -> bool:
        return self in (Verdict.FAIL, Verdict.FLAKY)


class OverlayKind(StrEnum):
    NONE = ""
    PUBLISHED = "published"  # unchanged: for a shrunk script, or to compare another overlay with
    PLAIN = "plain"  # unchanged, and a report's script is run as `python` would: not as a session
    BACKEND = "backend"  # with `parts` as the arguments of `changes/backend.py`
    TRACE = "trace"  # as published, and reporting which changed code it executes
    SWAP = "swap"  # with `parts` taken from the other release
    COMMIT = "commit"  # with the Python files of `commit`, or only its `parts`
    REVERT = "revert"  # with `commit` undone, or only its `parts`
    REDO = "redo"  # with `commit` undone, and then made again
    BUILD = "build"  # built from `commit`
    OWN_BUILD = "own_build"  # the wheel or the ref that the job verifies, or else `commit`


@dataclass(frozen=True, order=True)
class Overlay:
    """How a package differs from its published wheel. `jobs/changes` turns it into files."""

    kind: OverlayKind = described("How it differs. Empty if it does not.", OverlayKind.NONE)
    package: str = described("The package that differs.", "")
    other: str = described("The release or commit that it is compared with.", "")
    parts: tuple[str, ...] = described("Each a path in site-packages, or `path:function`.", ())
    commit: str = described("Its full hash.", "")


@dataclass(frozen=True, order=True)
class Patch:
    """What a cell runs in place of the request's script and the published wheel."""

    reading: int = described("Which of a report's scripts, from 0.", 0)
    imports: tuple[str, ...] = described("Statements that the script lacked.", ())
    requirements: tuple[str, ...] = described("Packages that it lacked.", ())
    script: str = described("Replaces the script, as a shorter one does.", "")
    overlay: Overlay = described("How the package differs from its wheel.", Overlay())


@dataclass(frozen=True, order=True)
class Cell:
    """Pairs are sorted by name, so that equal cells are equal."""

    values: tuple[tuple[str, str], ...] = described("Each axis with its value.")
    dependencies: Dependencies = described(
        "Those of the release's date, or today's.", Dependencies.OF_THE_DAY
    )
    # Dependencies held at a release whatever the cut-off, to find the culprit. A pin holds a
    # package only if the cell needs it, and wins over the bounds that other packages declare.
    pins: tuple[tuple[str, str], ...] = described("Dependencies held at a release.", ())
    patch: Patch = described("What it runs in place of the script or the wheel.", Patch())

    @classmethod
    def of(cls, axes: Mapping[str, str]) -> "Cell":
        return cls(tuple(sorted(axes.items())))

    @property
    def axes(self) -> dict[str, str]:
        return dict(self.values)

    @property
    def is_experiment(self) -> bool:
        """It runs something other than the reproducer on a release as published."""
        return bool(self.pins or self.patch.script or self.is_follow_up)

    @property
    def is_follow_up(self) -> bool:
        """It is run once the releases are known, and is no evidence about them."""
        return bool(self.patch.overlay.kind)

    def with_overlay(self, overlay: Overlay) -> "Cell":
        return replace(self, patch=replace(self.patch, overlay=overlay))

    def with_axes(self, axes: Mapping[str, str]) -> "Cell":
        return replace(self, values=tuple(sorted({**self.axes, **axes}.items())))

    def with_pins(self, pins: Mapping[str, str]) -> "Cell":
        return replace(self, pins=tuple(sorted({**dict(self.pins), **pins}.items())))
