"""Checks a boundary against the machine as it is now, before the boundary is claimed.

Stored runs may be from before a certificate expired, and a time may be from a quiet moment. So both
sides must have run in this job, in turn, on one runner.

- The order is fail, pass, fail, and the first failure may be a stored run.
- A time-out counts only with a pass of the other side within a minute of it.
- Times are compared on the last runs in turn. If the good side is slow by then, the machine's speed
  has changed, and the job's earlier times are dropped.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

from bisectrix.judge.verdicts import Detection, Judge
from bisectrix.model.cell import Cell
from bisectrix.model.step import DropRuns
from bisectrix.search.bisect.state import Need, SearchState
from bisectrix_runner.contract import Ending, Run

_SAME_MINUTE = 60.0
_MOST_TURNS = 60  # a bug that strikes one time in ten shows in so many with a chance of 99.8%
_TURNS_WITHOUT_A_COMMON_RUNNER = 12  # then the cells need different GPUs, and there is none
_RUNS_AFTER_A_SPELL = 12  # of the cells that failed; a flaky bug would mostly have come again
_UNLIKELY = 0.0001
_DOING = "Running the passing and the failing release in turn"


class _Turn(NamedTuple):
    cell: Cell
    run: Run


def confirm_boundary(state: SearchState, good: Cell, bad: Cell) -> bool:
    """False if the budget ran out first, or the bug would not come again."""
    if not state.space.job_id or not (state.can_run(good) and state.can_run(bad)):
        return True
    turns = [_Turn(cell, run) for cell in (good, bad) for run in state.own_runs(cell)]
    turns.sort(key=lambda turn: turn.run.finished_at)
    sequences = _sequences(state, turns)
    check = _compare_times if state.space.criteria.slower_than else _has_alternated
    if any(check(state, sequence, good, bad) for sequence in reversed(sequences)):
        return True
    latest = sequences[-1] if sequences else []
    done = _as_expected(state, latest, good)
    has_failed = done or any(
        run.job_id != state.space.job_id for run in state.runs(bad, Detection.BUG)
    )
    cell = good if done[-1:] == [bad] or (has_failed and not done) else bad
    # How often it has been run in vain: since the other side's last run.
    if len([*takewhile(lambda turn: turn.cell == cell, reversed(turns))]) < _MOST_TURNS:
        state.ask([cell], _DOING, runner=latest[-1].run.runner if latest else None)
    return False


def check_stored_runs(state: SearchState) -> None:
    """Has the stored runs dropped if this job's own runs contradict them in any cell."""
    job = state.space.job_id
    results = {
        cell: [
            [state.judge.check(cell, run) for run in observed.runs if (run.job_id == job) is is_own]
            for is_own in (True, False)
        ]
        for cell, observed in state.evidence.items()
        if job and not state.space.out_of_time and any(run.job_id != job for run in observed.runs)
    }
    # With a flaky bug, any cell may give a result that its few stored runs happen to lack.
    mixed = [one for _, stored in results.values() if len(set(stored)) > 1 for one in stored]
    for cell, (own, stored) in results.items():
        for result in set(own):
            usual = mixed.count(result) / len(mixed) if mixed else 0
            rate = (stored.count(result) + usual) / (len(stored) + bool(mixed))
            # The chance that so many runs would all agree, at the rate that the stored ones have.
            if not rate or (len(set(own)) == 1 and rate ** len(own) < _UNLIKELY):
                raise Need(
                    DropRuns(
                        f"Earlier runs of {state.value(cell) or 'a cell'} gave another result "
                        "than now, so "
                        "no stored run was used. The script may depend on the date or on the "
                        "machine."
                    )
                )


def _sequences(state: SearchState, turns: list[_Turn]) -> list[list[_Turn]]:
    """The turns that can be compared: on one runner and, where time matters, close together."""
    runners = dict.fromkeys(turn.run.runner for turn in turns)
    is_split = len({(turn.cell, turn.run.runner) for turn in turns}) == len(runners) > 1
    if is_split and len(turns) >= _TURNS_WITHOUT_A_COMMON_RUNNER:
        return [turns]
    is_timed = state.space.criteria.slower_than or any(
        turn.run.ending is Ending.TIMED_OUT for turn in turns
    )
    sequences: list[list[_Turn]] = []
    for runner in runners:
        ended = None
        for turn in (turn for turn in turns if turn.run.runner == runner):
            began = turn.run.finished_at - turn.run.seconds
            if ended is None or (is_timed and began - ended > _SAME_MINUTE):
                sequences.append([])
            sequences[-1].append(turn)
            ended = turn.run.finished_at
    return sorted(sequences, key=lambda sequence: sequence[-1].run.finished_at)


def _as_expected(state: SearchState, sequence: list[_Turn], good: Cell) -> list[Cell]:
    """The sides that gave their own result, in order, without repeats in a row."""
    cells = (
        turn.cell
        for turn in sequence
        if state.judge.check(*turn) is (Detection.PASS if turn.cell == good else Detection.BUG)
    )
    return [cell for cell, _ in groupby(cells)]


def has_come_back(failures: Sequence[Run], passes: Sequence[Run]) -> bool:
    """Whether a failure was followed by a pass, and that by another failure or beside one.

    A machine that breaks, for good or for a while, cannot explain that.
    """
    first = min((run.finished_at for run in failures), default=0.0)
    return any(
        passed.finished_at < failed.finished_at or _at_once(passed, failed)
        for passed in passes
        if passed.finished_at > first
        for failed in failures
        if failed.finished_at > first
    )


def _at_once(one: Run, other: Run) -> bool:
    apart = (one.finished_at - one.seconds) - (other.finished_at - other.seconds)
    return abs(apart) <= min(one.seconds, other.seconds) / 2


def _has_alternated(state: SearchState, sequence: list[_Turn], good: Cell, bad: Cell) -> bool:
    """The first failure may be a stored run."""
    own = {id(turn.run) for turn in sequence}
    stored = [run for run in state.runs(bad, Detection.BUG) if run.job_id != state.space.job_id]
    failures = [run for run in state.runs(bad, Detection.BUG) if id(run) in own]
    passes = [run for run in state.runs(good, Detection.PASS) if id(run) in own]
    return has_come_back([*(replace(run, finished_at=0) for run in stored[:1]), *failures], passes)


def _compare_times(state: SearchState, sequence: list[_Turn], good: Cell, bad: Cell) -> bool:
    """Judges the last runs in turn by themselves. If they disagree with older ones, those go."""
    count = state.choice.runs_to_compare
    last_of_each = [next(group) for _, group in groupby(reversed(sequence), lambda turn: turn.cell)]
    recent = last_of_each[: 2 * count][::-1]
    if len(recent) < 2 * count:
        return False

    def is_slow(turn: _Turn) -> bool:
        alone = {turn.cell: replace(state.observed(turn.cell), runs=(turn.run,))}
        return Judge(state.choice.symptom, alone).check(*turn) is Detection.BUG

    # Most of them, not just the fastest: the load may have come right after that one.
    if 2 * sum(is_slow(turn) for turn in recent if turn.cell == good) < count:
        return True
    if state.space.out_of_time:
        return False
    why = "The machine's speed changed during the job, so the times from before that were dropped."
    raise Need(DropRuns(why, own_before=recent[-2].run.finished_at))


def check_for_a_bad_spell(state: SearchState) -> None:
    """Has the job's runs dropped if its failures all came in one row, and then never again."""
    runs = [(run, cell) for cell in state.evidence for run in state.own_runs(cell)]
    runs.sort(key=lambda pair: pair[0].finished_at)
    failed = [
        at for at, (run, cell) in enumerate(runs) if state.judge.check(cell, run) is Detection.BUG
    ]
    if len(failed) < 2 or failed[-1] - failed[0] >= len(failed) or state.space.out_of_time:
        return
    cells = {runs[at][1] for at in failed}
    later = [run for run, cell in runs[failed[-1] + 1 :] if cell in cells]
    if len(later) >= _RUNS_AFTER_A_SPELL:
        why = (
            "Several runs in a row failed and later ones did not, so the earlier ones were dropped."
        )
        raise Need(DropRuns(why, own_before=runs[failed[-1] + 1][0].finished_at))
