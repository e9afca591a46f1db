"""Finds the functions, else the files, else the libraries, whose swap turns the bug off and on.

A few guesses come first: the innermost changed function on the traceback, and a name that the error
says is missing. Then one failing run is traced, and the changed functions that it called are halved
until one is left. The trace only orders them, so a bug that hides from a tracer is still found.
Whole files are swapped for code that acts at import and for data, and shared libraries if the bug
stays with all of the good release's Python files.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import BUG, OTHER, PASS, Detection
from bisectrix.model.cell import Cell, OverlayKind
from bisectrix.model.facts import FORMERLY, ChangedFunction
from bisectrix.search.stages.change.clues import (
    Trace,
    files_named_in,
    frames_of,
    function_named_in,
    functions_at,
    part_that_raised,
)
from bisectrix.search.stages.change.smallest import Parts, smallest_set
from bisectrix.search.stages.change.transition import Transition, wheels_of
from bisectrix.search.stages.trials import Trials
from bisectrix_runner.contract import Run

_FEW_FILES, _FEW_FUNCTIONS = 40, 3  # so few are swapped sooner than traced
# Tests of one search. With a set known to work it is sure to end well, so it may take longer.
_MOST_TESTS, _MOST_BLIND_TESTS = 60, 16
# Swaps that fail in another way before no more are tried; and the same once one has ended the bug.
_MOST_MISFITS, _MOST_MISFITS_WITH_HOPE = 8, 24
_MANY_FUNCTIONS = 30
MOST_PARTS = 10  # a larger set is a rewrite, and tells a maintainer nothing
# Swapping libraries copies them. Where the Python files do not fit the other wheel's libraries,
# these will hardly fit either, and it is not worth gigabytes to see that.
_MOST_BYTES_OF_A_LONG_SHOT = 500 << 20


@dataclass(frozen=True)
class PartsResult:
    parts: Parts = ()  # those on the traceback first
    # What each release does with the other one's parts.
    in_bad_release: Detection = PASS
    in_good_release: Detection = OTHER
    is_compiled: bool = False  # shown by runs
    may_be_compiled: bool = False  # no Python code explains it, and libraries differ


class PartsSearch:
    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition = trials, transition
        self._wheels = wheels_of(trials.state, transition.pair)
        self._doing = f"Looking for the function that {transition.verb} it"
        self._changes = self._wheels.changes()
        self._sources, self._libraries = self._changes.sources, self._changes.libraries
        self._bug_run = trials.state.runs(transition.bad, BUG)[0]
        self._error = trials.state.judge.error_in(self._bug_run)
        self._frames = frames_of(self._bug_run, self._error)
        self._results: dict[Cell, Detection] = {}

    def find(self, guess: Callable[[], Parts] = tuple) -> PartsResult:
        """`guess` is tried first: a fix is often where the bug came in."""
        as_source = self._swap(self._transition.bad, ())
        if self._changes.has_compiled_modules and self._result(as_source) is not BUG:
            return self._in_libraries(sources_matter=False)
        found = self._by_guess(guess()) or self._by_missing_names()
        if not found and len(self._called) > _MANY_FUNCTIONS and self._frames:
            # So many never fit the other wheel together, but those of one file may.
            innermost, _ = self._frames[0]
            found = self._in_functions([x for x in self._called if x.startswith(innermost)])
        if found := found or self._in_functions(self._called):
            return found
        not_compiled = (*self._sources, *self._changes.data)
        sources_matter = not self._libraries or self._turns_off(not_compiled, is_needed=True)
        if sources_matter is False:
            return self._in_libraries(sources_matter)
        found = self._in_functions(self._executed)
        # Where the Python files do not fit the other wheel's libraries, most swaps of what runs at
        # import break it. They are worth their runs only for a bug that shows there.
        if not found and (sources_matter or (self._error and self._error.is_at_import)):
            found = self._in_files(self._imported())
        if not found and sources_matter:
            found = self._in_files(list(dict.fromkeys([*self._imported(), *not_compiled])))
        return found or (PartsResult() if sources_matter else self._in_libraries(sources_matter))

    @cached_property
    def on_traceback(self) -> Parts:
        """The changed functions that the error names or came through, the innermost first."""
        name = self._error and function_named_in(self._error)
        paths = self._wheels.files_defining(name) if name else ()
        functions = self._changed_in([*paths, *(path for path, _ in self._frames)])
        named = [one.part for one in functions if f".{one.name}".endswith(f".{name}")]
        framed = functions_at(self._frames, functions, in_new=not self._transition.is_fix)
        return tuple(dict.fromkeys([*named[:_FEW_FUNCTIONS], *framed]))

    @property
    def suspects(self) -> Parts:
        """Those on the traceback, but for any whose swap left the bug as it was."""
        swaps = (cell for cell, result in self._results.items() if result is BUG)
        cleared = {part for cell in swaps for part in cell.patch.overlay.parts}
        return tuple(part for part in self.on_traceback if part not in cleared)[:_FEW_FUNCTIONS]

    def hints(self) -> Iterator[Parts]:
        """Functions whose commits are worth reverting, the likeliest first."""
        yield self.on_traceback[:1]
        yield self.on_traceback
        yield tuple(self._called[:_MANY_FUNCTIONS])

    @property
    def traced_runs(self) -> Sequence[Run]:
        cell = self._transition.cell(self._transition.bad, OverlayKind.TRACE)
        self._trials.once([cell], "Recording which functions a failing run calls")
        return self._trials.state.observed(cell).runs[:1]

    @cached_property
    def trace(self) -> Trace:
        """Only a guide to what is tried first, since a tracer can change what a script does."""
        runs = self.traced_runs
        return Trace.read(runs[0], self._changes.paths) if runs else Trace()

    def _by_guess(self, guess: Parts) -> PartsResult | None:
        functions = self._changed_in([part.partition(":")[0] for part in guess])
        guessed = tuple(one.part for one in functions if one.part in guess)
        for parts in filter(None, (guessed, self.on_traceback[:1])):
            # These are not searched blindly, if they cannot be swapped together.
            can_swap = self._turns_off(parts) is not None
            if found := self._in_functions(parts) if can_swap else self._brought_along(parts):
                return found
        return None

    def _by_missing_names(self) -> PartsResult | None:
        """Gives back what the bad release lacks, one name after another as the errors name them."""
        error, parts = self._error, tuple[str, ...]()
        while error and error.missing_name and len(parts) < MOST_PARTS:
            name, named = error.missing_name, self._among_sources(files_named_in(error.message))
            defining = self._wheels.files_defining(name) if named else ()
            lost = [one.part for one in self._changed_in([*named, *defining]) if one.name == name]
            # A package may list its names in another file than the one that defines them.
            if not (new := [part for part in (*lost, *named, *defining) if part not in parts][:1]):
                break
            parts += tuple(new)
            if self._turns_off(parts):
                return self._proved(self._smallest(parts))
            error = signature_of(run) if (run := self._misfit_run(parts)) else error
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
            functions = self._changed_in(self._sources)
            in_both = [one.part for one in functions if one.old_lines and one.new_lines]
            if len(in_both) <= _FEW_FUNCTIONS:
                return in_both
        places = [(path, line) for path, line in (*self._frames, *traced()) if line]
        functions = self._changed_in([path for path, _ in places])
        return functions_at(places, functions, in_new=not self._transition.is_fix)

    def _in_functions(self, parts: Sequence[str]) -> PartsResult | None:
        """Among those that can be swapped together: one that raises there is left out."""
        while self._turns_off(parts) is None:
            run = self._misfit_run(parts)
            if not (misfit := run and part_that_raised(run, parts)):
                break
            parts = [part for part in parts if part != misfit]
        return self._proved(self._smallest(parts), lambda: self._executed)

    def _imported(self) -> Parts:
        if len(self._sources) <= _FEW_FUNCTIONS:
            return self._sources
        places = (*self._frames, *self.trace.calls, *self.trace.at_import)
        return self._among_sources([path for path, _ in places])

    def _in_files(self, paths: Sequence[str]) -> PartsResult | None:
        self._turns_off(paths, is_needed=True)
        if not (files := self._smallest(paths)):
            return None
        # A trace cannot show a function that the bad release has lost.
        functions, message = self._changed_in(files), self._trials.state.judge.reason(self._bug_run)
        likeliest = sorted(functions, key=lambda one: one.name.rpartition(".")[2] not in message)
        parts = [one.part for one in likeliest]
        found = self._smallest(parts) if self._turns_off(parts) else None
        return self._proved(found, lambda: parts) or self._proved(files, lambda: paths)

    def _in_libraries(self, sources_matter: bool | None) -> PartsResult:
        is_small = self._changes.library_bytes <= _MOST_BYTES_OF_A_LONG_SHOT
        on_stack = [path for path in self.trace.libraries if path in self._libraries]
        paths = list(dict.fromkeys([*on_stack, *self._libraries]))
        together = None
        if paths and (sources_matter is False or is_small):
            self._results.clear()  # misfits of Python code say nothing about these
            first = tuple(on_stack[:1])
            parts = first if first and self._turns_off(first) else None
            if found := self._proved(parts or self._smallest(paths)):
                return replace(found, is_compiled=True, may_be_compiled=True)
            together = self._turns_off(paths)
        is_open = bool(paths) and together is not False
        is_compiled = is_open and (sources_matter is False or bool(together))
        return PartsResult(is_compiled=is_compiled, may_be_compiled=is_open)

    def _proved(
        self, parts: Parts | None, others: Callable[[], Sequence[str]] = tuple
    ) -> PartsResult | None:
        """Where changes only fail together, undoing one is enough. Then the others are added."""
        most = 1 if self._is_hopeless else MOST_PARTS  # then fewer of them may not have been tried
        if not parts or len(parts) > most or not self._turns_off(parts):
            return None
        bad, good, needed = self._transition.bad, self._transition.good, parts
        # Without the rest, the script fails in another way: they may be another bug's fix.
        own = tuple(x for x in parts if self._turns_off(set(parts) - {x}) is False)
        if own and own != parts and (found := self._brought_along(own)):
            return found
        if not self._transition.is_fix and self._is_not_enough(parts):
            rest = [one for one in others() if one not in parts]
            more = smallest_set(rest, lambda x: self._turns_on(needed + x), _MOST_BLIND_TESTS)
            if more and len(parts + more) <= MOST_PARTS and self._turns_off(parts + more):
                parts += more
        in_good = self._result(self._swap(good, parts), is_needed=True, expected=BUG)
        failing = self._swap(good, parts) if in_good is BUG else self._swap(bad, ())
        if parts[0] in self._libraries and in_good is not BUG:
            failing = self._transition.cell(bad, OverlayKind.PUBLISHED)
        if not self._trials.contrast(self._swap(bad, parts), failing, self._doing):
            return None
        return self._in_renamed(needed) or PartsResult(self._in_order(parts), PASS, in_good)

    def _brought_along(self, parts: Parts) -> PartsResult | None:
        """For parts that cannot be taken back alone: whether they give the good release the bug."""
        state, good = self._trials.state, self._transition.good
        failing = self._swap(good, parts)
        if self._error and self._error.is_at_import:
            return None  # an import that fails at the next name is still the same bug
        if self._turns_off(parts) is not None or not self._turns_on(parts):
            return None
        # Code that does not fit may raise an error of the bug's kind, but hardly with its words.
        reasons = {*map(state.judge.reason, [self._bug_run, *state.runs(failing, BUG)[:1]])}
        control = self._swap(good, ())
        if len(reasons) > 1 or not self._trials.contrast(control, failing, self._doing):
            return None
        return self._in_renamed(parts) or PartsResult(self._in_order(parts), OTHER, BUG)

    def _in_renamed(self, parts: Parts) -> PartsResult | None:
        """A swapped caller brings along the helper's former version, so it may be innocent."""
        helpers = self._wheels.new_helpers(parts)
        renamed = tuple(one for one in helpers if not one.endswith(FORMERLY) and one not in parts)
        return self._proved(self._smallest(renamed)) if self._turns_off(renamed) else None

    def _in_order(self, parts: Parts) -> Parts:
        first = [part for part in self.on_traceback if part in parts]
        return tuple(dict.fromkeys([*first, *sorted(parts)]))

    def _is_not_enough(self, parts: Parts) -> bool:
        """Proved, since a flaky bug that stayed away by chance would get other parts blamed."""
        cell = self._swap(self._transition.good, parts)
        seems_so = self._result(cell, expected=BUG) is PASS
        return seems_so and self._trials.proved(cell, self._doing) is PASS

    def _smallest(self, parts: Sequence[str]) -> Parts | None:
        most = _MOST_TESTS if self._turns_off(parts) else _MOST_BLIND_TESTS
        return smallest_set(parts, self._turns_off, most)

    def _turns_off(self, parts: Collection[str], is_needed: bool = False) -> bool | None:
        result = self._result(self._swap(self._transition.bad, parts), is_needed) if parts else BUG
        return None if result is OTHER else result is PASS

    def _turns_on(self, parts: Parts) -> bool | None:
        result = self._result(self._swap(self._transition.good, parts))
        return None if result is OTHER else result is BUG

    def _misfit_run(self, parts: Collection[str]) -> Run | None:
        cell = self._swap(self._transition.bad, parts)
        runs = self._trials.state.runs(cell, OTHER) if cell in self._results else []
        return runs[0] if runs else None

    def _swap(self, host: Cell, parts: Collection[str]) -> Cell:
        return self._transition.cell(host, OverlayKind.SWAP, tuple(sorted(parts)))

    def _result(
        self, cell: Cell, is_needed: bool = False, expected: Detection | None = None
    ) -> Detection:
        """Once swaps have told nothing for long, any that is not needed counts as a misfit too."""
        if cell not in self._results and (is_needed or not self._is_hopeless):
            self._results[cell] = self._trials.likely(cell, self._doing, expected)
        return self._results.get(cell, OTHER)

    @property
    def _is_hopeless(self) -> bool:
        bad, results = self._transition.bad, self._results
        passing = (one for one, result in results.items() if result is PASS)
        has_worked = any(one == self._swap(bad, one.patch.overlay.parts) for one in passing)
        most = _MOST_MISFITS_WITH_HOPE if has_worked else _MOST_MISFITS
        return [*results.values()].count(OTHER) >= most

    def _changed_in(self, paths: Sequence[str]) -> list[ChangedFunction]:
        sources = self._among_sources(paths)
        return self._wheels.functions(sources) if sources else []

    def _among_sources(self, paths: Sequence[str]) -> Parts:
        sources = set(self._sources)
        return tuple(path for path in dict.fromkeys(paths) if path in sources)
