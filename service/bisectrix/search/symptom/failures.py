"""Ranks the failures that runs have shown, to find the one that is likeliest to be the bug."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

from bisectrix.detect.failure import Family, failures_in, families
from bisectrix.judge.reported_error import is_its_failure, shows_reported_error
from bisectrix.judge.setup_failures import NO_HUB
from bisectrix.judge.signatures import Signature, signature_of
from bisectrix.knowledge.names import modules_of
from bisectrix.model.evidence import Evidence
from bisectrix.model.space import Criteria
from bisectrix.model.symptom import Failure
from bisectrix.search.lines import MAIN, TODAY, Lines, Place, TriedCell, Variation

# A failure that does not come again in so many runs of its cell is too rare to bisect.
FLUKE_RUNS = 40
_STEADY_SHARE = 0.8  # of the runs of its cells


class Certainty(IntEnum):
    """How sure a choice of symptom is. The less sure, the longer the search looks for another."""

    NONE = 0
    TOO_OLD = 1  # the oldest releases lack something that the script uses
    NO_EARLIER_PASS = 2  # no release before it passes, and later ones may hide the real bug
    OUTPUT_CHANGED = 3  # a real failure would outrank that
    SURE = 4


@dataclass
class _Suspect:
    """One family of failures, and where it was seen."""

    signature: Signature  # at its newest place
    places: Counter[Place] = field(default_factory=Counter)  # how many runs failed so
    runs: int = 0  # of every kind, in those places
    is_reported: bool = False  # it is the error that the report quotes

    @property
    def is_steady(self) -> bool:
        return self.places.total() >= _STEADY_SHARE * self.runs

    @property
    def is_fluke(self) -> bool:
        return self.places.total() == 1 and self.runs >= FLUKE_RUNS


def likeliest_failure(
    reported_error: str | None, lines: Lines, tried: list[TriedCell]
) -> tuple[Failure | None, Certainty, bool]:
    """The failure, how sure that is, and whether it shows only with today's dependencies."""
    return _Ranking(reported_error, lines, tried).best()


class _Ranking:
    def __init__(self, reported_error: str | None, lines: Lines, tried: list[TriedCell]) -> None:
        self._reported_error, self._claim = reported_error, lines.bad
        self._own_modules = {
            name.partition(".")[0] for name in modules_of(lines.space.package or "")
        }
        self._oldest_run = tried[0].place.position if tried else 0
        self._oldest_pass: dict[Variation, int] = {}
        self._newest_pass: dict[Variation, int] = {}
        self._passing: set[int] = set()
        family_of = families(failures_in({one.cell: one.observed for one in tried}))
        suspects: dict[Family, _Suspect] = {}
        for place, runs in ((one.place, one.observed.runs) for one in tried):
            for run in runs:
                signature = signature_of(run)
                if not signature:
                    self._oldest_pass.setdefault(place.variation, place.position)
                    self._newest_pass[place.variation] = place.position
                    self._passing.add(place.position)
                    continue
                suspect = suspects.setdefault(family_of[signature.failure], _Suspect(signature))
                suspect.runs += 0 if place in suspect.places else len(runs)
                suspect.places[place] += 1
                is_reported = bool(reported_error and is_its_failure(run, reported_error))
                if is_reported or not suspect.is_reported:
                    suspect.signature, suspect.is_reported = signature, is_reported
        self._suspects = list(suspects.values())

    def best(self) -> tuple[Failure | None, Certainty, bool]:
        eligible = list(filter(self._is_eligible, self._suspects))
        steady = [s for s in eligible if s.is_steady and any(map(self._follows_a_pass, s.places))]
        pairs = [
            (suspect, place)
            for suspect in eligible
            if not (steady and self._is_background(suspect))
            for place in suspect.places
        ]
        if not pairs:
            return None, Certainty.NONE, False
        suspect, place = max(pairs, key=lambda pair: self._rank(*pair))
        failure = suspect.signature.failure.model_copy(update={"is_quoted": suspect.is_reported})
        return failure, self._certainty(suspect), place.variation == TODAY

    def _rank(self, suspect: _Suspect, place: Place) -> tuple[int, ...]:
        """Compared in order: an earlier entry decides whatever the later ones say."""
        is_claimed = place.position == self._claim
        of_the_day = place.variation != TODAY
        follows_a_pass = self._follows_a_pass(place)
        if not of_the_day and not is_claimed and not self._is_too_old(suspect):
            # Old releases often break under today's dependencies for reasons of their own.
            follows_a_pass = follows_a_pass and not self._has_real_failure_of_the_day()
        return (
            not suspect.is_fluke,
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
        if self._oldest_pass.get(place.variation, place.position) < place.position:
            return True
        return place.variation != MAIN and place.position in self._passing

    def _is_claimed(self, suspect: _Suspect) -> bool:
        return any(place.position == self._claim for place in suspect.places)

    def _is_too_old(self, suspect: _Suspect) -> bool:
        lacks = suspect.signature.missing_name or suspect.signature.setup
        return bool(lacks) and not any(map(self._follows_a_pass, suspect.places))

    def _is_setup(self, signature: Signature) -> bool:
        """Also another package that cannot be imported, as a pytest too old for its Python."""
        modules = set(signature.modules)
        is_foreign = signature.is_at_import and modules and not modules & self._own_modules
        return bool(signature.setup or is_foreign)

    def _is_background(self, suspect: _Suspect) -> bool:
        """It strikes now and then from the oldest release on, so no release brought it."""
        return not suspect.is_steady and any(p.position == self._oldest_run for p in suspect.places)

    def _is_eligible(self, suspect: _Suspect) -> bool:
        if self._reported_error:
            return suspect.is_reported
        if suspect.signature.setup == NO_HUB:
            return False
        if not self._passing:
            # Until something passes, the script itself may be what is wrong.
            newest = max(place.position for place in suspect.places)
            return not self._is_setup(suspect.signature) and (
                self._is_claimed(suspect)
                or not any(
                    self._is_setup(other.signature) and place.position >= newest
                    for other in self._suspects
                    for place in other.places
                )
            )
        if self._is_claimed(suspect) or not self._is_too_old(suspect):
            return True
        # What old releases lack is not what someone reported about a newer one.
        return self._claim is None and not self._is_a_later_feature(suspect)

    def _is_a_later_feature(self, suspect: _Suspect) -> bool:
        """The script itself uses the missing name, and later releases have it: that is no bug."""
        name, statements = suspect.signature.missing_name, suspect.signature.statements
        return bool(name and statements and name in statements[-1]) and all(
            place.position < self._newest_pass.get(place.variation, 0) for place in suspect.places
        )

    def _certainty(self, suspect: _Suspect) -> Certainty:
        if (
            suspect.is_reported
            or self._is_claimed(suspect)
            or any(map(self._follows_a_pass, suspect.places))
            or any(p.position >= self._newest_pass.get(p.variation, 0) for p in suspect.places)
        ):
            return Certainty.SURE
        return Certainty.TOO_OLD if self._is_too_old(suspect) else Certainty.NO_EARLIER_PASS


def choose_grid_failure(criteria: Criteria, evidence: Evidence) -> Failure | None:
    """A grid has no newest release: the reported failure, else the most telling and frequent."""
    family_of = families(failures_in(evidence))
    runs = [run for cell in sorted(evidence) for run in evidence[cell].runs]
    any_passes = any(not signature_of(run) for run in runs)
    cells: Counter[Family] = Counter()
    for cell, observed in evidence.items():
        cells.update({family_of[failure] for failure in failures_in({cell: observed})})
    ranked = [
        (
            shows_reported_error(criteria, run),
            not signature.setup,
            not signature.missing_name,
            signature.name.startswith("SIG"),
            cells[family_of[signature.failure]],
            index,
            signature.failure,
        )
        for index, run in enumerate(runs)
        # Beside a passing cell, even a missing module or a full memory is what the grid is about.
        if (signature := signature_of(run)) and (any_passes or not signature.setup)
        if signature.setup != NO_HUB or shows_reported_error(criteria, run)
    ]
    return max(ranked)[-1] if ranked else None
