"""Finds the group of releases whose output a report holds."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from bisectrix.judge.choose.samples import Sample, Samples
from bisectrix.judge.outcomes import Outcome
from bisectrix.judge.quotes import has_same_words, holds
from bisectrix.judge.report import Piece, Precision, Report, statement_of
from bisectrix.model.reading import ANY_STATEMENT, Side
from bisectrix.model.symptom import QuotedStep, WrongOutput

_MOST_QUOTES, _MOST_STORED = 12, 20_000
_VERSION = re.compile(r"(?<![\d.])\d+\.\d+(?:\.\d+)?(?![\d.])")
_COMPLAINT = re.compile(r"(?i)\b(?:warning|error): ")
_Found = frozenset[tuple[str, Piece]]  # each with the step that prints it


@dataclass(frozen=True)
class _Step:
    results: dict[Sample, Outcome]  # of the runs that got through it
    holders: dict[Piece, frozenset[Sample]]

    def is_telling(self, piece: Piece) -> bool:
        return len(self.holders[piece]) < len(self.results)


@dataclass(frozen=True)
class _Group:
    """Runs that the report cannot tell apart."""

    samples: list[Sample]
    shown: _Found  # what only some releases print, these among them, and the report does not praise
    lacking: _Found  # what the reporter wants, and only other releases print

    def has(self, *sides: Side) -> bool:
        return any(piece.side in sides for _, piece in self.shown)

    @property
    def is_reporters(self) -> bool:
        return any(sample.is_reporters for sample in self.samples)

    @property
    def rank(self) -> tuple[int, ...]:
        """Words on both sides say more than a version, which may be of a development branch."""
        return (
            self.has(Side.WRONG, Side.ACTUAL) and bool(self.lacking),
            self.is_reporters,
            self.has(Side.WRONG),
            bool(self.shown),
            bool(self.lacking),
            self.has(Side.ACTUAL),
            max((piece.precision for _, piece in self.shown), default=0),
            len({step for step, _ in self.shown}),
            max((len(piece.quote) for _, piece in self.shown if "\n" in piece.quote), default=0),
        )


class HeldOutputs:
    def __init__(self, report: Report, samples: Samples) -> None:
        self._report, self._samples = report, samples
        self._steps = self._compared(exactly=False)

    @property
    def is_unmet(self) -> bool:
        """The report shows what the reporter gets, and no release prints any of it."""
        shown = self._report.gotten
        return bool(shown) and not any(
            p in step.holders for step in self._steps.values() for p in shown
        )

    def telling(self, must_be_called_wrong: bool) -> WrongOutput | None:
        # If the output that is called wrong never changes, those that do are beside the point.
        constant = {name for name, _ in self._constant(lambda piece: piece.side is Side.WRONG)}
        for exactly in (False, True):
            steps = self._compared(exactly=True) if exactly else self._steps
            group = _likeliest(steps, _is_whole_and_strong if exactly else _is_strong)
            if not group:
                continue
            has_both_sides = any(group.shown or name in constant for name, _ in group.lacking)
            # Spaces and the last digits change all the time, and are seldom what a report is about.
            if exactly and not (has_both_sides or self._report.is_about_form):
                return None
            if has_both_sides or group.has(Side.WRONG) or not (must_be_called_wrong or constant):
                return self._symptom(steps, group, exactly)
        return None

    def by_a_lone_word(self, needs_both_sides: bool = False) -> WrongOutput | None:
        group = _likeliest(self._steps, lambda piece: True)
        group = (
            None if needs_both_sides and group and not (group.shown and group.lacking) else group
        )
        is_named = any(sample.is_reporters for sample in self._samples.all)
        if group and (group.is_reporters if is_named else group.has(Side.WRONG, Side.ACTUAL)):
            return self._symptom(self._steps, group, False)
        return None

    def everywhere(self) -> WrongOutput | None:
        """What all releases print is the bug only if the report calls it wrong or wants more."""
        held = {piece for step in self._steps.values() for piece in step.holders}
        wishes = [
            p for p in self._report.pieces if _is_wished(p) and p.precision is Precision.WHOLE
        ]
        if self.is_unmet or held.intersection(wishes):
            return None
        # A session that is called wrong ends with its point. The lines above only lead up to it.
        session = [p.statement for p in self._report.gotten if p.side is Side.WRONG and p.statement]
        if session and not any(piece.statement == session[-1] for piece in held):
            return None
        found = self._constant(lambda piece: piece.side is Side.WRONG)
        if wishes and not found:
            found = self._constant(lambda p: p.source == "output" or p.side is Side.ACTUAL)
        found = found or self._only_complaint()
        samples = [
            s for s in self._samples.all if all(s in self._steps[n].results for n, _ in found)
        ]
        if not found or not samples:
            return None
        return self._symptom(self._steps, _Group(samples, found, frozenset()), False)

    def _only_complaint(self) -> _Found:
        """The one warning or error that the report shows of a tool."""
        shown = "\n".join(one.text for one in self._report.passages if one.kind == "output")
        return frozenset(
            (name, piece)
            for name, step in self._steps.items()
            for piece in step.holders
            if self._samples.runs_the_package(name) and len(_COMPLAINT.findall(shown)) == 1
            if piece.source == "output" and _COMPLAINT.search(piece.quote)
            if not (step.is_telling(piece) or _is_praised(piece))
        )

    def _constant(self, is_wanted: Callable[[Piece], bool]) -> _Found:
        return frozenset(
            (name, piece)
            for name, step in self._steps.items()
            for piece in step.holders
            if piece.precision is Precision.WHOLE and piece.source != "words"
            if not (step.is_telling(piece) or _is_praised(piece)) and is_wanted(piece)
        )

    def _compared(self, exactly: bool) -> dict[str, _Step]:
        """Which runs print which pieces of the report, in each step that prints any."""
        names, steps = frozenset(self._samples.by_step), {}
        versions = {version for sample in self._samples.all for version in sample.versions}
        for name, outcomes in self._samples.by_step.items():
            results = {s: o for s, o in outcomes.items() if o.has_result(o.exit_code)}
            holders: dict[Piece, set[Sample]] = {}
            # Beside its own output, what the report shows of other code is there for contrast.
            own = ("", ANY_STATEMENT, name, statement_of(name))
            has_own = self._report.shows_output_of(name)
            for sample, outcome in results.items():
                for piece in _held_in(self._report, outcome.text, exactly) if outcome.text else ():
                    if has_own and piece.statement not in own and not _is_praised(piece):
                        continue
                    if _may_be_of(piece, name, names) and not _is_banner(piece, name, versions):
                        holders.setdefault(piece, set()).add(sample)
            if not (exactly or self._report.is_about_form):
                _join_other_forms(results, holders)
            if holders:
                steps[name] = _Step(results, {p: frozenset(own) for p, own in holders.items()})
        return steps

    def _symptom(self, steps: dict[str, _Step], group: _Group, exactly: bool) -> WrongOutput:
        """With the steps that the report points at, else with all that it holds."""
        pointed = {name for name, piece in group.shown if piece.side is Side.WRONG}
        pointed = pointed or {name for name, piece in group.lacking if piece.side is Side.EXPECTED}
        names = pointed or {name for name, _ in group.shown or group.lacking}
        sample = max(group.samples, key=lambda one: (one.is_reporters, one.position))
        quoted = [
            self._quoted(name, steps[name], sample, group, exactly)
            for name in steps
            if name in names
        ]
        # Beside a real change, other brackets are the same wrong result in another format.
        later = [
            has_same_words(outcome.text, one.printed)
            for one in quoted
            for other, outcome in steps[one.step].results.items()
            if other.position > sample.position and outcome.text != one.printed
        ]
        return WrongOutput(
            steps=tuple(quoted),
            tolerated=self._samples.tolerated,
            is_exact=exactly,
            is_about_form=exactly or (self._report.is_about_form and (not later or later[0])),
        )

    def _quoted(
        self, name: str, step: _Step, sample: Sample, group: _Group, exactly: bool
    ) -> QuotedStep:
        outcome = step.results[sample]
        telling = [piece for own, piece in group.shown if own == name]
        held = [
            p for p, holders in step.holders.items() if sample in holders and not _is_praised(p)
        ]
        wrong = telling or [piece for piece in held if piece.source == "output"]
        wrong = [piece for piece in wrong if piece.precision is Precision.WHOLE] or wrong
        wished = [piece for own, piece in group.lacking if own == name]
        names = frozenset(self._samples.by_step)
        wished += [p for p in self._report.pieces if _is_wished(p) and _may_be_of(p, name, names)]
        # What is printed beside the wrong output, as by a line that works, is no sign of a fix.
        with_bug = [
            o.text
            for s, o in step.results.items()
            if s in group.samples or (telling and all(s in step.holders[p] for p in wrong))
        ]
        expected = [p for p in wished if not any(holds(t, p.quote, exactly) for t in set(with_bug))]
        own = [piece for piece in wrong if holds(outcome.text, piece.quote, exactly)]
        return QuotedStep(
            step=name,
            wrong=_quotes(own or wrong),
            expected=_quotes(expected),
            printed=outcome.text[-_MOST_STORED:],
            exit_code=outcome.exit_code,
        )


def _likeliest(steps: dict[str, _Step], is_counted: Callable[[Piece], bool]) -> _Group | None:
    # What another step prints on every release is in the report for that step's sake.
    explained = {p for step in steps.values() for p in step.holders if not step.is_telling(p)}
    telling = [
        (name, step, piece)
        for name, step in steps.items()
        for piece in step.holders
        if step.is_telling(piece) and is_counted(piece)
        if piece not in explained or piece.side in (Side.WRONG, Side.EXPECTED)
    ]
    members: dict[tuple[_Found, _Found], list[Sample]] = {}
    for sample in dict.fromkeys(sample for _, step, _ in telling for sample in step.results):
        own = [
            (n, p, sample in step.holders[p]) for n, step, p in telling if sample in step.results
        ]
        praised = {piece.quote for _, piece, is_held in own if is_held and _is_praised(piece)}
        shown = frozenset(
            (n, p) for n, p, is_held in own if is_held and not _is_praised(p)
            if p.quote not in praised or p.side is Side.WRONG
        )  # fmt: skip
        fixed = {name for name, piece, is_held in own if is_held and piece.side is Side.EXPECTED}
        lacking = frozenset(
            (n, p) for n, p, held in own if not held and _is_praised(p) and n not in fixed
        )
        if shown or any(piece.side is Side.EXPECTED for _, piece in lacking):
            members.setdefault((shown, lacking), []).append(sample)
    groups = sorted((_Group(own, *found) for found, own in members.items()), key=lambda g: g.rank)
    if not groups:
        return None
    *others, best = groups
    is_tied = any(
        one.rank == best.rank and not one.shown & best.shown and one.shown for one in others
    )
    is_denied = (
        not best.shown
        and not best.is_reporters
        and any(sample.is_reporters for _, step, _ in telling for sample in step.results)
    )
    return None if is_tied or is_denied else best


def _join_other_forms(results: dict[Sample, Outcome], holders: dict[Piece, set[Sample]]) -> None:
    """A release that prints the same with other brackets holds the piece as well, unless the report
    has that form too: then the form is its subject.
    """
    holding = {
        sample for piece, own in holders.items() if len(own) < len(results) for sample in own
    }
    for own in holders.values():
        texts = {results[sample].text for sample in own}
        own.update(
            sample
            for sample, outcome in results.items()
            if sample not in holding and any(has_same_words(outcome.text, text) for text in texts)
        )


@lru_cache(2048)
def _held_in(report: Report, text: str, exactly: bool) -> list[Piece]:
    return [piece for piece in report.pieces if holds(text, piece.quote, exactly)]


def _may_be_of(piece: Piece, step: str, steps: frozenset[str]) -> bool:
    """A piece that stands beside a statement is only of that statement, if the script has it."""
    own = (one for one in (piece.statement, statement_of(piece.statement)) if one and one in steps)
    return next(own, step) == step


def _is_banner(piece: Piece, step: str, versions: set[str]) -> bool:
    """Only the reporter's release prints the reporter's version, and that is no bug."""
    printed = (one for one in _VERSION.findall(piece.quote) if one in versions)
    return any(one.count(".") > 1 or "version" in step + piece.quote.lower() for one in printed)


def _is_strong(piece: Piece) -> bool:
    is_placed = piece.source in ("output", "error") or piece.side or piece.statement
    return piece.precision > Precision.WORD and bool(is_placed)


def _is_whole_and_strong(piece: Piece) -> bool:
    return piece.precision is Precision.WHOLE and _is_strong(piece)


def _is_praised(piece: Piece) -> bool:
    return bool(piece.side and piece.side.is_good)


def _is_wished(piece: Piece) -> bool:
    is_whole = piece.precision is not Precision.FRAGMENT
    return piece.side is Side.EXPECTED and piece.source != "words" and is_whole


def _quotes(pieces: Iterable[Piece]) -> tuple[str, ...]:
    """The most precise first."""
    ordered = sorted(pieces, key=lambda one: (-one.precision, -len(one.quote), one.quote))
    return tuple(dict.fromkeys(piece.quote for piece in ordered))[:_MOST_QUOTES]
