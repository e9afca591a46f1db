"""Finds the group of releases whose output a report holds."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import lru_cache

from bisectrix.judge.choose.samples import Sample, Samples
from bisectrix.judge.outcomes import Outcome
from bisectrix.judge.quotes import has_same_words, holds
from bisectrix.judge.report import GOOD_SIDES, Piece, Precision, Report, statement_of
from bisectrix.model.reading import ANY_STATEMENT, Side
from bisectrix.model.symptom import QuotedStep, WrongOutput

_MOST_QUOTES, _MOST_STORED = 12, 20_000
_VERSION = re.compile(r"(?<![\d.])\d+\.\d+(?:\.\d+)?(?![\d.])")
_COMPLAINT = re.compile(r"(?i)\b(?:warning|error): ")
_Found = frozenset[tuple[str, Piece]]  # each with the step that prints it


@dataclass(frozen=True)
class _Step:
    results: dict[Sample, Outcome]  # of the runs that got through it
    holders: dict[Piece, set[Sample]]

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
    def __init__(self, report: Report, samples: Samples, exactly: bool = False) -> None:
        """Unless `exactly`, spaces do not count and a number may be rounded."""
        self._report, self._samples, self._exactly = report, samples, exactly
        self._steps = self._compared()
        self._held = {piece for step in self._steps.values() for piece in step.holders}
        # What every release prints, and the report does not praise.
        self._constant = [
            (name, piece)
            for name, step in self._steps.items()
            for piece in step.holders
            if not step.is_telling(piece) and piece.side not in GOOD_SIDES
        ]
        # The report shows what the reporter gets, and no release prints any of it.
        self.is_unmet = bool(report.gotten) and self._held.isdisjoint(report.gotten)

    def telling(self, must_be_called_wrong: bool) -> WrongOutput | None:
        # If the output that is called wrong never changes, those that do are beside the point.
        constant = {name for name, _ in self._constant_values(lambda p: p.side is Side.WRONG)}
        for exactly in (False, True):
            outputs = HeldOutputs(self._report, self._samples, exactly) if exactly else self
            least = Precision.WHOLE if exactly else Precision.FRAGMENT
            if not (group := _likeliest(outputs._steps, least)):
                continue
            has_both_sides = any(group.shown or name in constant for name, _ in group.lacking)
            # Spaces and the last digits change all the time, and are seldom what a report is about.
            if exactly and not (has_both_sides or self._report.is_about_form):
                return None
            if has_both_sides or group.has(Side.WRONG) or not (must_be_called_wrong or constant):
                return outputs._symptom(group)
        return None

    def by_a_lone_word(self, needs_both_sides: bool = False) -> WrongOutput | None:
        group = _likeliest(self._steps, Precision.WORD)
        if not group or (needs_both_sides and not (group.shown and group.lacking)):
            return None
        is_called_wrong = group.has(Side.WRONG, Side.ACTUAL)
        is_theirs = group.is_reporters if self._samples.has_reporters else is_called_wrong
        return self._symptom(group) if is_theirs else None

    def everywhere(self) -> WrongOutput | None:
        """What all releases print is the bug only if the report calls it wrong or wants more."""
        report = self._report
        wishes = [p for p in report.pieces if _is_wished(p) and p.precision is Precision.WHOLE]
        if self.is_unmet or self._held.intersection(wishes):
            return None
        # A session that is called wrong ends with its point. The lines above only lead up to it.
        session = [p.statement for p in report.gotten if p.side is Side.WRONG and p.statement]
        if session and not any(piece.statement == session[-1] for piece in self._held):
            return None
        found = self._constant_values(lambda piece: piece.side is Side.WRONG)
        if wishes and not found:
            found = self._constant_values(lambda p: p.source == "output" or p.side is Side.ACTUAL)
        found = found or self._only_complaint()
        steps = [self._steps[name] for name, _ in found]
        samples = [one for one in self._samples.all if all(one in step.results for step in steps)]
        return self._symptom(_Group(samples, found, frozenset())) if found and samples else None

    def _only_complaint(self) -> _Found:
        """A tool's warning or error needs no word to call it wrong, unless it is one of several.

        Then the report shows a log, and its bug may be in none of them.
        """
        shown = "\n".join(one.text for one in self._report.passages if one.kind == "output")
        return frozenset(
            (name, piece)
            for name, piece in self._constant
            if self._samples.runs_the_package(name) and len(_COMPLAINT.findall(shown)) == 1
            if piece.source == "output" and _COMPLAINT.search(piece.quote)
        )

    def _constant_values(self, is_wanted: Callable[[Piece], bool]) -> _Found:
        return frozenset(
            (name, piece)
            for name, piece in self._constant
            if piece.precision is Precision.WHOLE and piece.source != "words" and is_wanted(piece)
        )

    def _compared(self) -> dict[str, _Step]:
        """Which runs print which pieces of the report, in each step that prints any."""
        report, by_step, steps = self._report, self._samples.by_step, {}
        versions = {
            version
            for _, cell, observed in self._samples.tried
            for version in (*observed.versions.values(), *cell.axes.values())
        }
        for name, outcomes in by_step.items():
            results = {s: o for s, o in outcomes.items() if o.has_result(o.exit_code)}
            holders: dict[Piece, set[Sample]] = {}
            # Beside its own output, what the report shows of other code is there for contrast.
            own = ("", ANY_STATEMENT, name, statement_of(name))
            has_own = report.shows_output_of(name)
            for sample, outcome in results.items():
                for piece in _held_in(report, outcome.text, self._exactly) if outcome.text else ():
                    if has_own and piece.statement not in own and piece.side not in GOOD_SIDES:
                        continue
                    if _may_be_of(piece, name, by_step) and not _is_banner(piece, name, versions):
                        holders.setdefault(piece, set()).add(sample)
            if not (self._exactly or report.is_about_form):
                _join_other_forms(results, holders)
            if holders:
                steps[name] = _Step(results, holders)
        return steps

    def _symptom(self, group: _Group) -> WrongOutput:
        """With the steps that the report points at, else with all that it holds."""
        steps, exactly = self._steps, self._exactly
        pointed = {name for name, piece in group.shown if piece.side is Side.WRONG}
        pointed = pointed or {name for name, piece in group.lacking if piece.side is Side.EXPECTED}
        names = pointed or {name for name, _ in group.shown or group.lacking}
        sample = max(group.samples, key=lambda one: (one.is_reporters, one.position))
        quoted = [self._quoted(name, sample, group) for name in steps if name in names]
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

    def _quoted(self, name: str, sample: Sample, group: _Group) -> QuotedStep:
        step, exactly, names = self._steps[name], self._exactly, self._samples.by_step
        outcome = step.results[sample]
        telling = [piece for own, piece in group.shown if own == name]
        held = [p for p, own in step.holders.items() if sample in own and p.side not in GOOD_SIDES]
        wrong = telling or [piece for piece in held if piece.source == "output"]
        wrong = [piece for piece in wrong if piece.precision is Precision.WHOLE] or wrong
        wished = [piece for own, piece in group.lacking if own == name]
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


def _likeliest(steps: dict[str, _Step], least: Precision) -> _Group | None:
    # What another step prints on every release is in the report for that step's sake.
    explained = {p for step in steps.values() for p in step.holders if not step.is_telling(p)}
    telling = [
        (name, step, piece)
        for name, step in steps.items()
        for piece in step.holders
        if step.is_telling(piece) and _counts(piece, least)
        if piece not in explained or piece.side in (Side.WRONG, Side.EXPECTED)
    ]
    members: dict[tuple[_Found, _Found], list[Sample]] = {}
    samples = dict.fromkeys(sample for _, step, _ in telling for sample in step.results)
    for sample in samples:
        printed = {(n, p) for n, step, p in telling if sample in step.holders[p]}
        unprinted = {(n, p) for n, step, p in telling if sample in step.results} - printed
        praised = {piece.quote for _, piece in printed if piece.side in GOOD_SIDES}
        shown = frozenset(
            (n, p) for n, p in printed if p.quote not in praised or p.side is Side.WRONG
        )
        fixed = {name for name, piece in printed if piece.side is Side.EXPECTED}
        lacking = frozenset((n, p) for n, p in unprinted if p.side in GOOD_SIDES and n not in fixed)
        if shown or any(piece.side is Side.EXPECTED for _, piece in lacking):
            members.setdefault((shown, lacking), []).append(sample)
    groups = sorted((_Group(own, *found) for found, own in members.items()), key=lambda g: g.rank)
    if not groups:
        return None
    *others, best = groups
    is_tied = any(o.rank == best.rank and o.shown and not o.shown & best.shown for o in others)
    is_denied = not (best.shown or best.is_reporters) and any(s.is_reporters for s in samples)
    return None if is_tied or is_denied else best


def _join_other_forms(results: dict[Sample, Outcome], holders: dict[Piece, set[Sample]]) -> None:
    """A release that prints the same with other brackets holds the piece as well, unless the report
    has that form too: then the form is its subject.
    """
    holding = set[Sample]().union(*(own for own in holders.values() if len(own) < len(results)))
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


def _may_be_of(piece: Piece, step: str, steps: Container[str]) -> bool:
    """A piece that stands beside a statement is only of that statement, if the script has it."""
    own = (one for one in (piece.statement, statement_of(piece.statement)) if one and one in steps)
    return next(own, step) == step


def _is_banner(piece: Piece, step: str, versions: set[str]) -> bool:
    """Only the reporter's release prints the reporter's version, and that is no bug."""
    printed = (one for one in _VERSION.findall(piece.quote) if one in versions)
    return any(one.count(".") > 1 or "version" in step + piece.quote.lower() for one in printed)


def _counts(piece: Piece, least: Precision) -> bool:
    """Unless even a lone word counts, the report must present it as something that is printed."""
    is_placed = piece.source in ("output", "error") or piece.side or piece.statement
    return least is Precision.WORD or (piece.precision >= least and bool(is_placed))


def _is_wished(piece: Piece) -> bool:
    is_whole = piece.precision is not Precision.FRAGMENT
    return piece.side is Side.EXPECTED and piece.source != "words" and is_whole


def _quotes(pieces: Iterable[Piece]) -> tuple[str, ...]:
    """The most precise first."""
    ordered = sorted(pieces, key=lambda one: (-one.precision, -len(one.quote), one.quote))
    return tuple(dict.fromkeys(piece.quote for piece in ordered))[:_MOST_QUOTES]
