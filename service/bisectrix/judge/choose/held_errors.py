"""Finds the errors of the runs that a report holds, and the ones that it misses."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bisectrix.judge.choose.samples import Sample, Samples
from bisectrix.judge.errors import Likeness, is_exception_or_crash
from bisectrix.judge.outcomes import Outcome, errors_of
from bisectrix.judge.report import GOOD_SIDES, Report, statement_of
from bisectrix.judge.signatures import Signature
from bisectrix.model.reading import Passage
from bisectrix.model.symptom import Failure, MissingError
from bisectrix_runner.contract import StepKind


@dataclass(frozen=True)
class _Held:
    error: Signature
    sample: Sample
    likeness: Likeness
    passage: Passage
    is_survived: bool
    is_telling: bool  # some release gets through its step without it

    @property
    def is_warning(self) -> bool:
        return self.is_survived and not self.error.raised

    @property
    def is_beside(self) -> bool:
        """The report shows it under the statement that raised it."""
        return self.passage.statement == statement_of(self.error.step)


class HeldErrors:
    def __init__(self, report: Report, samples: Samples) -> None:
        self._report, self._samples = report, samples
        self._held = [
            _Held(error, sample, like, passage, error is not step.error, self._is_telling(error))
            for outcomes in samples.by_step.values()
            for sample, step in outcomes.items()
            for error in step.errors
            for like, passage in [report.quote_of(error)]
            if passage
        ]
        # The report quotes an exception or a crash with its words, and no release has it.
        met = {held.passage for held in self._held if held.likeness > Likeness.CLASS}
        is_quoted = any(is_exception_or_crash(one.text) for one in report.errors)
        self.is_unmet = is_quoted and met.isdisjoint(report.errors)

    def raised(self, is_telling: bool) -> Failure | None:
        held = (one for one in self._complaints if one.is_telling == is_telling)
        return self._best(o for o in held if not o.is_warning and o.likeness > Likeness.CLASS)

    def warned(self, is_telling: bool) -> Failure | None:
        """Most quoted warnings are noise around the bug. They count if the report speaks of one."""
        speaks = self._report.is_about_a_warning or (is_telling and not self.is_unmet)
        held = (one for one in self._complaints if one.is_telling == is_telling and speaks)
        return self._best(one for one in held if one.is_warning and one.passage.kind == "error")

    def named_only(self) -> Failure | None:
        """The report names only its class, which a script that does not fit may raise too."""
        return self._best(
            one
            for one in self._complaints
            if not one.is_warning and one.likeness is Likeness.CLASS and not self.is_unmet
            if not _script_uses_a_missing_name(one.error) or self._follows_a_pass(one)
        )

    def missing(self) -> MissingError | None:
        """A step that some releases refuse, and that the reporter's wrongly accepts."""
        wished = self._report.wished_error
        found: list[tuple[tuple[int, ...], str, str]] = []
        for name, outcomes in self._samples.by_step.items():
            refusals = {s: error for s, step in outcomes.items() if (error := _refusal(step))}
            accepting = [s for s, step in outcomes.items() if not (step.error or s in refusals)]
            if not refusals or not accepting or any(s.is_reporters for s in refusals):
                continue
            errors = list(refusals.values())
            # The report shows this error for another statement, and this one going through.
            is_implied = any(self._is_refused_elsewhere(error) for error in errors)
            if wished is not None or is_implied:
                named = [error for error in errors if error.name == wished]
                is_newer = max(s.position for s in refusals) > accepting[0].position
                is_beside = any(p.statement == statement_of(name) for p in self._report.passages)
                rank = bool(named), is_newer, is_implied, is_beside, -len(found)
                found.append((rank, name, named[0].name if named else ""))
        if not found:
            return None
        _, step, expected = max(found)
        return MissingError(expected=expected, step=step, tolerated=self._samples.tolerated)

    def missing_finding(self) -> MissingError | None:
        """The reporter's release of a tool finds nothing in the input, and a later one does."""
        for name, outcomes in self._samples.by_step.items():
            theirs = [s for s, step in outcomes.items() if s.is_reporters and not step.error]
            found = [s for s, step in outcomes.items() if step.is_findings]
            is_later = theirs and found and found[-1].position > theirs[0].position
            if is_later and self._samples.runs_the_package(name):
                return MissingError(expected="", step=name, tolerated=self._samples.tolerated)
        return None

    def missing_everywhere(self) -> MissingError | None:
        """Only if the report names the error, and the whole script runs without any."""
        wished, runs = self._report.wished_error, [one.run for one in self._samples.all]
        is_plain = wished and not self._report.errors and not all(map(errors_of, runs))
        return MissingError(expected=wished) if wished and is_plain else None

    @cached_property
    def _complaints(self) -> list[_Held]:
        """Not the errors that the report calls right, or shows for another statement."""
        return [
            one
            for one in self._held
            if one.passage.side not in GOOD_SIDES
            and not self._is_shown_for_contrast(one)
            and not self._is_what_the_reporter_misses(one)
            and not self._is_the_tools_output(one)
            # All that a sandbox lacks fails in much the same words.
            and not (one.error.setup and one.likeness is Likeness.REWORDED and not one.is_telling)
        ]

    def _is_the_tools_output(self, held: _Held) -> bool:
        """What a checker finds is no error of its own, nor is an input that fails everywhere."""
        error = held.error
        is_of_the_tool = self._samples.runs_the_package(error.step)
        if error.frames and not error.frames[-1].module and not held.is_telling:
            # The package started the script's own code, as a test is, or has no part in it at all.
            starter = (error.frames[0].module or "").lstrip("_")
            if error.frames[-1].in_script and starter.startswith(f"{self._samples.package}/"):
                return True
            if self._report.uses_no_package and not is_of_the_tool:
                return True
        is_of_the_input = not error.raised or not (error.function or held.is_telling)
        return error.is_finding and is_of_the_tool and is_of_the_input

    def _is_telling(self, error: Signature) -> bool:
        outcomes = self._samples.by_step[error.step].values()
        if self._report.is_about_the_message:
            return any(all(str(e) != str(error) for e in one.errors) for one in outcomes)
        kind = error.name, error.is_finding
        without = (o for o in outcomes if all((e.name, e.is_finding) != kind for e in o.errors))
        # A test that asserts the bug fails where the bug is absent.
        return any(one.has_result(one.exit_code) or one.kind is StepKind.TEST for one in without)

    def _is_refused_elsewhere(self, error: Signature) -> bool:
        """Whether the report quotes it for another statement than the one that raised it."""
        passage, own = self._report.quote_of(error)[1], statement_of(error.step)
        if passage and passage.statement not in ("", own) and self._report.shows_output_of(own):
            return True
        return any(
            one.passage == passage and one.error.step != error.step and not one.is_telling
            for one in self._held
        )

    def _is_shown_for_contrast(self, held: _Held) -> bool:
        own = statement_of(held.error.step)
        is_theirs = held.sample.is_reporters and not self._report.shows_output_of(own)
        is_own = is_theirs or held.is_beside
        return held.is_telling and not is_own and self._is_refused_elsewhere(held.error)

    def _is_what_the_reporter_misses(self, held: _Held) -> bool:
        outcomes = self._samples.by_step[held.error.step]
        theirs = [step for sample, step in outcomes.items() if sample.is_reporters]
        is_accepted = bool(theirs) and not any(step.errors for step in theirs)
        wished = self._report.wished_error
        return wished is not None and (
            is_accepted or (held.likeness is Likeness.CLASS and wished == held.error.name)
        )

    def _follows_a_pass(self, held: _Held) -> bool:
        outcomes = self._samples.by_step[held.error.step].items()
        return any(s.position < held.sample.position and not step.error for s, step in outcomes)

    def _best(self, held: Iterable[_Held]) -> Failure | None:
        def rank(one: _Held) -> tuple[int, ...]:
            return (
                one.likeness,
                not one.error.is_finding,
                one.passage.kind == "error",
                one.is_beside,
                one.sample.is_reporters,
                not one.is_survived,
                one.sample.position,
            )

        if not (best := max(held, key=rank, default=None)):
            return None
        return best.error.as_symptom(
            is_quoted=True,
            is_survived=best.is_survived,
            is_about_the_message=self._report.is_about_the_message and not best.is_survived,
            tolerated=self._samples.tolerated - {best.error.step},
            earlier_forms=self._earlier_forms(best),
        )

    def _earlier_forms(self, bug: _Held) -> tuple[Failure, ...]:
        """Another error of the same step, on an earlier release that the reporter calls bad."""
        outcomes = self._samples.by_step[bug.error.step].items()
        first = min(o.sample.position for o in self._held if o.error.failure == bug.error.failure)
        return tuple(
            step.error.failure
            for sample, step in outcomes
            if sample.is_reporters and sample.position < first and step.error
            if not step.error.setup and not _script_uses_a_missing_name(step.error)
            if all(o.error for s, o in outcomes if sample.position < s.position < first)
        )


def _script_uses_a_missing_name(error: Signature) -> bool:
    return bool(error.missing_name and not error.function)


def _refusal(step: Outcome) -> Signature | None:
    errors = (error for error in step.errors if error.raised and not error.lacks_something)
    return None if step.is_findings else next(errors, None)
