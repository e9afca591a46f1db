"""Finds the functions, else the files, else the libraries, whose swap turns the bug off and on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.facts import Facts, FileKind, WheelPair
from bisectrix.search.stages.change.clues import (
    Trace,
    files_named_in,
    frames_of,
    functions_at,
    part_that_raised,
)
from bisectrix.search.stages.change.smallest import Parts, Test, smallest_set
from bisectrix.search.stages.trials import Trials
from bisectrix_runner.contract import Run

_FEW_FILES, _FEW_FUNCTIONS = 40, 3  # so few are swapped sooner than traced
# Tests of one search. With a set known to work it is sure to end well, so it may take longer.
_MOST_TESTS, _MOST_BLIND_TESTS = 60, 16
_MOST_BLIND_TESTS_OF_FUNCTIONS = 30  # a few of them that do not fit are enough to spoil the whole
_MOST_MISFITS = 12
_MOST_PARTS = 10  # a larger set is a rewrite, and tells a maintainer nothing
# Swapping libraries copies them. Where the Python files do not fit the other wheel's libraries,
# these will hardly fit either, and it is not worth gigabytes to see that.
_MOST_BYTES_OF_A_LONG_SHOT = 500 << 20


@dataclass(frozen=True)
class Transition:
    """Two releases of a package, between which the bug comes or goes."""

    pair: WheelPair
    old: str
    new: str
    is_fix: bool

    @property
    def bad(self) -> Cell:
        return self.pair.old if self.is_fix else self.pair.new

    @property
    def good(self) -> Cell:
        return self.pair.new if self.is_fix else self.pair.old

    def cell(self, host: Cell, kind: OverlayKind, parts: Parts = (), commit: str = "") -> Cell:
        other = self.old if host == self.pair.new else self.new
        return host.with_overlay(Overlay(kind, self.pair.package, other, parts, commit))


@dataclass(frozen=True)
class PartsResult:
    parts: Parts = ()
    # What the good release does with the bad one's parts. The bad one passes with the good one's.
    in_good_release: Detection = Detection.OTHER
    is_compiled: bool = False  # shown by runs
    may_be_compiled: bool = False  # no Python code explains it, and libraries differ


class PartsSearch:
    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition, self._pair = trials, transition, transition.pair
        self._doing = "Looking for the function" + " that fixed it" * transition.is_fix
        self._changes = trials.fact(Facts.wheel_changes, transition.pair)
        self._sources = self._paths(FileKind.PYTHON)
        # One that only the other wheel has comes along with those that link to it.
        in_both = {one.path for one in self._changes.files if one.is_in_both}
        self._libraries = tuple(path for path in self._paths(FileKind.LIBRARY) if path in in_both)
        self._frames = frames_of(self._bug_run)

    def find(self, guess: Parts = ()) -> PartsResult:
        """`guess` is tried first: a fix is often where the bug came in."""
        as_source = self._swap(self._transition.bad, ())
        if self._changes.has_compiled_modules and self._result(as_source) is not Detection.BUG:
            return self._in_libraries(sources_matter=False)
        found = self._by_guess(guess) or self._by_missing_names()
        if found := found or self._in_functions(self._called):
            return found
        not_compiled = (*self._sources, *self._paths(FileKind.DATA))
        sources_matter = self._turns_off(not_compiled) if self._libraries else True
        if sources_matter is False:
            return self._in_libraries(sources_matter)
        found = self._in_functions(self._executed) or self._in_fewer_functions(self._called)
        # Where the Python files do not fit the other wheel's libraries, most swaps of what runs at
        # import break it. They are worth their dozens of runs only for a bug that shows there.
        signature = self._trials.state.judge.error_in(self._bug_run)
        if not found and (sources_matter or (signature and signature.is_at_import)):
            found = self._in_files(self._imported())
        if not found and sources_matter:
            found = self._in_files(list(dict.fromkeys([*self._imported(), *not_compiled])))
        return found or (PartsResult() if sources_matter else self._in_libraries(sources_matter))

    @property
    def traced_runs(self) -> Sequence[Run]:
        cell = self._transition.cell(self._transition.bad, OverlayKind.TRACE)
        self._trials.once(cell, "Tracing a failing run")
        return self._trials.state.observed(cell).runs[:1]

    @cached_property
    def trace(self) -> Trace:
        """Only a guide to what is tried first, since a tracer can change what a script does."""
        runs = self.traced_runs
        return Trace.read(runs[0], self._changes.files) if runs else Trace()

    def _by_guess(self, guess: Parts) -> PartsResult | None:
        paths = [part.partition(":")[0] for part in guess] + [path for path, _ in self._frames]
        functions = self._trials.fact(Facts.functions, self._pair, self._among_sources(paths))
        on_traceback = functions_at(self._frames, functions, in_new=not self._transition.is_fix)
        for parts in ([one.part for one in functions if one.part in guess], on_traceback[:1]):
            if parts and self._turns_off(tuple(parts)):
                return self._proved(self._smallest(parts, self._turns_off), lambda: self._executed)
        return None

    def _by_missing_names(self) -> PartsResult | None:
        """Gives back what the bad release lacks, one name after another as the errors name them."""
        signature, parts = self._trials.state.judge.error_in(self._bug_run), tuple[str, ...]()
        while signature and signature.missing_name and len(parts) < _MOST_PARTS:
            named = self._among_sources(files_named_in(signature.message))
            functions = self._trials.fact(Facts.functions, self._pair, named)
            lost = [f.part for f in functions if f.name == signature.missing_name]
            if not (new := [part for part in lost or named if part not in parts][:1]):
                break
            parts += tuple(new)
            if self._turns_off(parts):
                return self._proved(self._smallest(parts, self._turns_off), list)
            runs = self._trials.state.runs(self._swap(self._transition.bad, parts), Detection.OTHER)
            signature = signature_of(runs[0]) if runs else None
        return None

    @cached_property
    def _called(self) -> list[str]:
        """The changed functions that the script's own statements led to, the likeliest first."""
        return self._functions_at(lambda: self.trace.calls)

    @cached_property
    def _executed(self) -> list[str]:
        """With those that ran during an import."""
        return self._functions_at(lambda: [*self.trace.calls, *self.trace.at_import])

    def _functions_at(self, traced: Callable[[], list[tuple[str, int]]]) -> list[str]:
        if len(self._sources) <= _FEW_FILES:
            functions = self._trials.fact(Facts.functions, self._pair, self._sources)
            in_both = [one.part for one in functions if one.old_lines and one.new_lines]
            if len(in_both) <= _FEW_FUNCTIONS:
                return in_both
        places = [(path, line) for path, line in (*self._frames, *traced()) if line]
        paths = self._among_sources([path for path, _ in places])
        functions = self._trials.fact(Facts.functions, self._pair, paths)
        return functions_at(places, functions, in_new=not self._transition.is_fix)

    def _in_functions(self, parts: list[str]) -> PartsResult | None:
        """Among those that can be swapped together: one that raises there is left out."""
        for _ in range(_MOST_MISFITS):
            if (together := self._turns_off(tuple(parts))) is not None:
                found = self._smallest(parts, self._turns_off) if together else None
                return self._proved(found, lambda: self._executed)
            runs = self._trials.state.observed(self._swap(self._transition.bad, tuple(parts))).runs
            if not (misfit := runs and part_that_raised(runs[0], parts)):
                break
            parts = [part for part in parts if part != misfit]
        return None

    def _in_fewer_functions(self, parts: list[str]) -> PartsResult | None:
        """Where all of them together cannot be judged, fewer may be, in either wheel."""
        if self._turns_off(tuple(parts)) is not None:
            return None
        smallest = self._smallest(parts, self._turns_off, _MOST_BLIND_TESTS_OF_FUNCTIONS)
        if found := self._proved(smallest, lambda: parts):
            return found
        enough = self._smallest(parts, self._turns_on) or ()
        return self._proved(self._smallest(enough, self._turns_off), lambda: parts)

    def _imported(self) -> list[str]:
        if len(self._sources) <= _FEW_FUNCTIONS:
            return list(self._sources)
        paths = [*(path for path, _ in self._frames), *self.trace.paths]
        return list(self._among_sources(paths))

    def _in_files(self, paths: list[str]) -> PartsResult | None:
        files = self._smallest(paths, self._turns_off)
        if not files:
            return None
        # A trace cannot show a function that the bad release has lost.
        functions = self._trials.fact(Facts.functions, self._pair, self._among_sources(files))
        message = self._trials.state.judge.reason(self._bug_run)
        likeliest = sorted(functions, key=lambda one: one.name.rpartition(".")[2] not in message)
        parts = [one.part for one in likeliest]
        if parts and self._turns_off(tuple(parts)):
            found = self._proved(self._smallest(parts, self._turns_off), lambda: parts)
            if found:
                return found
        return self._proved(files, lambda: paths)

    def _in_libraries(self, sources_matter: bool | None) -> PartsResult:
        sizes = (one.size for one in self._changes.files if one.kind is FileKind.LIBRARY)
        on_stack = [path for path in self.trace.libraries if path in self._libraries]
        paths = list(dict.fromkeys([*on_stack, *self._libraries]))
        together = None
        if paths and (sources_matter is False or sum(sizes) <= _MOST_BYTES_OF_A_LONG_SHOT):
            first = tuple(on_stack[:1])
            parts = first if first and self._turns_off(first) else None
            found = self._proved(parts or self._smallest(paths, self._turns_off), list)
            if found:
                return PartsResult(found.parts, found.in_good_release, True, True)
            together = self._turns_off(tuple(paths))
        is_open = bool(paths) and together is not False
        is_compiled = is_open and (sources_matter is False or bool(together))
        return PartsResult(is_compiled=is_compiled, may_be_compiled=is_open)

    def _proved(
        self, parts: Parts | None, others: Callable[[], Sequence[str]]
    ) -> PartsResult | None:
        """Where changes only fail together, undoing one is enough. Then the others are added."""
        if not parts or len(parts) > _MOST_PARTS or not self._turns_off(parts):
            return None
        bad, good = self._transition.bad, self._transition.good
        if not self._transition.is_fix and self._is_not_enough(parts):
            rest, found = [one for one in others() if one not in parts], parts
            more = smallest_set(rest, lambda x: self._turns_on(found + x), _MOST_BLIND_TESTS)
            if more and len(parts + more) <= _MOST_PARTS and self._turns_off(parts + more):
                parts += more
        in_good = self._result(self._swap(good, parts))
        failing = self._swap(good, parts) if in_good is Detection.BUG else self._swap(bad, ())
        if parts[0] in self._libraries and in_good is not Detection.BUG:
            failing = self._transition.cell(bad, OverlayKind.PUBLISHED)
        if not self._trials.contrast(self._swap(bad, parts), failing, self._doing):
            return None
        return PartsResult(tuple(sorted(parts)), in_good)

    def _is_not_enough(self, parts: Parts) -> bool:
        """Proved, since a flaky bug that stayed away by chance would get other parts blamed."""
        cell = self._swap(self._transition.good, parts)
        if self._result(cell) is not Detection.PASS:
            return False
        return self._trials.proved(cell, self._doing) is Detection.PASS

    def _smallest(
        self, parts: Sequence[str], test: Test, most_if_blind: int = _MOST_BLIND_TESTS
    ) -> Parts | None:
        is_promising = bool(parts) and test(tuple(parts))
        return smallest_set(parts, test, _MOST_TESTS if is_promising else most_if_blind)

    def _turns_off(self, parts: Parts) -> bool | None:
        result = self._result(self._swap(self._transition.bad, parts)) if parts else Detection.BUG
        return None if result is Detection.OTHER else result is Detection.PASS

    def _turns_on(self, parts: Parts) -> bool | None:
        result = self._result(self._swap(self._transition.good, parts))
        return None if result is Detection.OTHER else result is Detection.BUG

    def _swap(self, host: Cell, parts: Parts) -> Cell:
        return self._transition.cell(host, OverlayKind.SWAP, tuple(sorted(parts)))

    def _result(self, cell: Cell) -> Detection:
        return self._trials.likely(cell, self._doing)

    @property
    def _bug_run(self) -> Run:
        return self._trials.state.runs(self._transition.bad, Detection.BUG)[0]

    def _paths(self, kind: FileKind) -> Parts:
        return tuple(one.path for one in self._changes.files if one.kind is kind)

    def _among_sources(self, paths: Sequence[str]) -> Parts:
        sources = set(self._sources)
        return tuple(path for path in dict.fromkeys(paths) if path in sources)
