"""Ranks the failures that runs have shown, to find the one that is likeliest to be the bug.

The failure on the reporter's release comes first, then one that follows a pass, then the newest. A
test or a command that fails on every release gives way to one that does not.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.errors import Family, families
from bisectrix.judge.outcomes import errors_of, outcomes_of, signature_of
from bisectrix.judge.setup_failures import NO_HUB
from bisectrix.judge.signatures import Signature
from bisectrix.knowledge.names import modules_of
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import MAIN, TODAY, Lines, Place, TriedCell, Variation
from bisectrix.model.symptom import Failure
from bisectrix_runner.contract import Run, StepKind

# A failure that does not come again in so many runs of its cell is too rare to bisect.
FLUKE_RUNS = 40
_STEADY_SHARE = 0.8  # of the runs of its cells


@dataclass
class _Suspect:
    """One family of failures, and where it was seen."""

    signature: Signature  # at its newest place
    places: Counter[Place] = field(default_factory=Counter)  # how many runs failed so
    runs: int = 0  # of every kind, in those places

    @property
    def is_steady(self) -> bool:
        return self.places.total() >= _STEADY_SHARE * self.runs

    def is_at(self, position: int | None) -> bool:
        return any(place.position == position for place in self.places)


def likeliest_failure(
    lines: Lines, tried: list[TriedCell], wanted: frozenset[str] = frozenset()
) -> Choice:
    """The `wanted` steps fail rightly."""
    usual = wanted | _usual_failures([run for one in tried for run in one.observed.runs])
    found = _Ranking(lines, tried, lambda run: _first_unusual(run, usual)).best(usual)
    if usual - wanted and found.certainty <= Certainty.TOO_OLD:
        return _Ranking(lines, tried, signature_of).best(wanted)
    return found


def always_failing(runs: Iterable[Run]) -> frozenset[str]:
    """The steps that have an error in every run that gets to them."""
    failed, passed = set(), set()
    for run in runs:
        own = {error.step for error in errors_of(run)}
        failed |= own
        passed |= outcomes_of(run).keys() - own
    return frozenset(failed - passed - {""})


def _usual_failures(runs: list[Run]) -> frozenset[str]:
    """Those that always fail and stop nothing, such as an unrelated test or a `grep`."""
    return always_failing(runs).intersection(
        step.step
        for run in runs
        for step in outcomes_of(run).values()
        if step.printed_error
        or step.kind is StepKind.TEST
        or (step.kind is StepKind.COMMAND and step.step != next(reversed(outcomes_of(run))))
    )


def _first_unusual(run: Run, usual: frozenset[str]) -> Signature | None:
    return next((error for error in errors_of(run) if error.step not in usual), None)


class _Ranking:
    def __init__(
        self, lines: Lines, tried: list[TriedCell], error_of: Callable[[Run], Signature | None]
    ) -> None:
        self._claim = lines.bad
        modules = modules_of(lines.space.package or "")
        self._own_modules = {name.partition(".")[0] for name in modules}
        self._oldest_run = tried[0].place.position if tried else 0
        self._passes = defaultdict[Variation, list[int]](list)  # positions, the oldest first
        errors = (error_of(run) for one in tried for run in one.observed.runs)
        family_of = families(error.failure for error in errors if error)
        suspects: dict[Family, _Suspect] = {}
        for place, runs in ((one.place, one.observed.runs) for one in tried):
            for run in runs:
                if not (signature := error_of(run)):
                    self._passes[place.variation].append(place.position)
                    continue
                suspect = suspects.setdefault(family_of[signature.failure], _Suspect(signature))
                suspect.runs += 0 if place in suspect.places else len(runs)
                suspect.places[place] += 1
                suspect.signature = signature
        self._suspects = list(suspects.values())
        self._passing = {position for line in self._passes.values() for position in line}

    def best(self, tolerated: frozenset[str]) -> Choice:
        eligible = list(filter(self._is_eligible, self._suspects))
        steady = [s for s in eligible if s.is_steady and any(map(self._follows_a_pass, s.places))]
        if steady:  # no release brought a failure that strikes now and then from the oldest one on
            eligible = [one for one in eligible if one.is_steady or not one.is_at(self._oldest_run)]
        pairs = [(suspect, place) for suspect in eligible for place in suspect.places]
        if not pairs:
            return Choice()
        suspect, place = max(pairs, key=lambda pair: self._rank(*pair))
        failure = suspect.signature.as_symptom(tolerated=tolerated)
        return Choice(failure, self._certainty(suspect), needs_today=place.variation == TODAY)

    def _rank(self, suspect: _Suspect, place: Place) -> tuple[int, ...]:
        """Compared in order: an earlier entry decides whatever the later ones say."""
        is_claimed = place.position == self._claim
        of_the_day = place.variation != TODAY
        follows_a_pass = self._follows_a_pass(place)
        if not of_the_day and not is_claimed and not self._is_too_old(suspect):
            # Old releases often break under today's dependencies for reasons of their own.
            follows_a_pass = follows_a_pass and not self._has_real_failure_of_the_day()
        return (
            suspect.places.total() > 1 or suspect.runs < FLUKE_RUNS,  # no fluke
            is_claimed and of_the_day,  # on the reporter's release
            follows_a_pass,  # a regression, rather than something that never worked
            of_the_day,
            is_claimed,
            follows_a_pass and place.variation == MAIN,
            place.position,  # the newest
            place.variation == MAIN,
            suspect.places[place],  # the most frequent
        )

    def _has_real_failure_of_the_day(self) -> bool:
        return any(
            not self._is_too_old(suspect) and any(p.variation != TODAY for p in suspect.places)
            for suspect in self._suspects
        )

    def _follows_a_pass(self, place: Place) -> bool:
        if (passes := self._passes[place.variation]) and passes[0] < place.position:
            return True
        return place.variation != MAIN and place.position in self._passing

    def _precedes_a_pass(self, suspect: _Suspect) -> bool:
        """Wherever it was seen, a later release passes."""
        lines = ((place, self._passes[place.variation]) for place in suspect.places)
        return all(passes and place.position < passes[-1] for place, passes in lines)

    def _is_too_old(self, suspect: _Suspect) -> bool:
        lacks = suspect.signature.missing_name or suspect.signature.setup
        return bool(lacks) and not any(map(self._follows_a_pass, suspect.places))

    def _is_setup(self, signature: Signature) -> bool:
        """Also another package that cannot be imported, as a pytest too old for its Python."""
        modules = set(signature.modules)
        is_foreign = signature.is_at_import and modules and not modules & self._own_modules
        return bool(signature.setup or is_foreign)

    def _is_eligible(self, suspect: _Suspect) -> bool:
        if suspect.signature.setup == NO_HUB:
            return False
        if not self._passing:
            # Until something passes, the script itself may be what is wrong.
            newest = max(place.position for place in suspect.places)
            unfit = (other for other in self._suspects if self._is_setup(other.signature))
            is_unfit_later = any(p.position >= newest for other in unfit for p in other.places)
            is_shown = suspect.is_at(self._claim) or not is_unfit_later
            return is_shown and not self._is_setup(suspect.signature)
        if suspect.is_at(self._claim) or not self._is_too_old(suspect):
            return True
        # What old releases lack is not what someone reported about a newer one. Nor is it a bug if
        # the script itself uses the missing name, and later releases have it.
        name, statements = suspect.signature.missing_name, suspect.signature.statements
        is_used = name and statements and name in statements[-1]
        return self._claim is None and not (is_used and self._precedes_a_pass(suspect))

    def _certainty(self, suspect: _Suspect) -> Certainty:
        is_regression = any(map(self._follows_a_pass, suspect.places))
        if is_regression or suspect.is_at(self._claim) or not self._precedes_a_pass(suspect):
            return Certainty.SURE
        return Certainty.TOO_OLD if self._is_too_old(suspect) else Certainty.NO_EARLIER_PASS


def choose_grid_failure(evidence: Evidence) -> Failure | None:
    """A grid has no newest release, so its bug is the most telling and frequent failure."""
    runs = [(cell, run) for cell in sorted(evidence) for run in evidence[cell].runs]
    usual = _usual_failures([run for _, run in runs])
    errors = [(cell, _first_unusual(run, usual) or signature_of(run)) for cell, run in runs]
    family_of = families(error.failure for _, error in errors if error)
    cells = Counter(family for _, family in {(c, family_of[e.failure]) for c, e in errors if e})
    # Beside a passing cell, even a missing module or a full memory is what the grid is about.
    any_passes = not all(error for _, error in errors)
    eligible = [e for _, e in errors if e and e.setup != NO_HUB and (any_passes or not e.setup)]

    def rank(error: Signature) -> tuple[int, ...]:
        is_crash, count = error.name.startswith("SIG"), cells[family_of[error.failure]]
        return error.step not in usual, not error.setup, not error.missing_name, is_crash, count

    best = max(reversed(eligible), key=rank, default=None)
    return best.as_symptom(tolerated=usual - {best.step}) if best else None
