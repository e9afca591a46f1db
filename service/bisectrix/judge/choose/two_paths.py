"""Finds two steps that should print the same numbers, such as an eager and a compiled call.

Their input is often random, so the numbers that a report quotes are of no use.
"""

import re
from itertools import combinations

from bisectrix.judge.choose.samples import Samples
from bisectrix.judge.quotes import numbers_in
from bisectrix.judge.report import Report
from bisectrix.judge.verdicts import BUG, PASS, mismatch_in
from bisectrix.model.symptom import Mismatch

_LAST_STEPS = 8
_PATH = re.compile(r"(?i)eager|compil|inductor|script|jit|export|cpu|cuda|gpu")


def find_mismatch(report: Report, samples: Samples) -> Mismatch | None:
    numeric = [
        name
        for name, outcomes in samples.by_step.items()
        if any(
            re.search(r"\d\.|nan|inf|\[", o.text) and numbers_in(o.text) for o in outcomes.values()
        )
    ][-_LAST_STEPS:]
    # The latest first, and two steps before one that prints both results.
    pairs = [*((a, b) for b, a in combinations(reversed(numeric), 2)), *((n, n) for n in numeric)]
    everywhere = None
    for pair in pairs:
        symptom = Mismatch(steps=pair, tolerated=samples.tolerated)
        found = {sample: mismatch_in(sample.run, symptom) for sample in samples.all}
        theirs = {one for sample, one in found.items() if sample.is_reporters}
        is_named = bool(_PATH.search(" ".join(pair)))
        if BUG not in found.values() or theirs == {PASS}:
            continue
        if PASS in found.values() and (report.says_that_paths_differ or (is_named and theirs)):
            return symptom
        if pair == tuple(numeric[-2:]) and all(map(_PATH.search, pair)):
            everywhere = symptom
    return everywhere if report.says_that_paths_differ else None
