"""The comment's first sentence, and a sweep's status."""

from datetime import UTC, datetime
from itertools import groupby

import pytest

from bisectrix.model.job import Job, State
from bisectrix.model.sweep import Sweep
from bisectrix.report.decision import decide, evidence
from bisectrix.report.markdown import markdown
from bisectrix.report.sweep import as_csv, as_markdown, row_of, with_duplicates

VERDICTS = {"p": "pass", "f": "fail", "o": "other"}


def job_of(history, bad=None, bounds=None, needs=(), **finding):
    """A release 1.N for each letter: p passes, f has the bug, o fails otherwise, - was not run."""
    releases = [f"1.{number}" for number in range(len(history))]
    run = [(one, VERDICTS[x]) for one, x in zip(releases, history, strict=True) if x != "-"]
    groups = [[*group] for _, group in groupby(run, lambda pair: pair[1])]
    timeline = [
        {"first": one[0][0], "last": one[-1][0], "verdict": one[0][1], "outcome": "E"}
        for one in groups
    ]
    cells = [
        {"number": n, "axes": {"demo": one}, "verdict": x, "runs": 4, "failures": 4 * (x == "fail")}
        for n, (one, x) in enumerate(run)
    ]
    about = {"package": "demo", "over": "demo"}
    return Job(
        **about,
        id="a-local-id",
        state="done",
        mode="bisect",
        title="",
        created_at=datetime.now(UTC),
        request={"script": "pass", "bad": bad, "range": bounds, "with": needs},
        releases=releases,
        cells=cells,
        finding={"kind": "regression", "summary": "S.", "timeline": timeline, **about, **finding},
    )


CAME_BACK = [{"first_bad": "1.0", "fixed_in": "1.1"}, {"first_bad": "1.2"}]
CASES = {
    "open": (job_of("pfff", "1.2"), "still_fails", "Still fails on 1.3, and did on 1.2."),
    "new": (job_of("pf"), "still_fails", "Still fails on 1.1."),
    "only on the CPU": (
        job_of("pf", conditions={"gpu": ["none"]}),
        "still_fails",
        "Still fails on 1.1 with no GPU.",
    ),
    "came back": (
        job_of("fpf", "1.0", fixed_in="1.1", windows=CAME_BACK),
        "still_fails",
        "Still fails on 1.2, and did on 1.0.",
    ),
    "fixed": (job_of("fpp", "1.0", fixed_in="1.1"), "fixed", "Fixed in 1.1: this can be closed."),
    "the range has an end": (
        job_of("fpp", bounds=">=1,<1.3", fixed_in="1.1"),
        "fixed",
        "Fixed in 1.1, but no release after 1.2 was tried.",
    ),
    "the script's own bound has an end": (
        job_of("fpp", needs=["demo==1.*"], fixed_in="1.1"),
        "fixed",
        "Fixed in 1.1, but no release after 1.2 was tried.",
    ),
    "the newest is unknown": (
        job_of("fpo", fixed_in="1.1"),
        "fixed",
        "Fixed in 1.1, but 1.2 could not be checked.",
    ),
    "fixed before the reporter's release": (
        job_of("fpp", "1.2", fixed_in="1.1"),
        "not_reproduced",
        "Not reproduced on 1.2, which the report names, but only on older releases.",
    ),
    "a guess on the reporter's release": (
        job_of("fp", "1.0", fixed_in="1.1", is_guess=True),
        "fixed",
        "Fixed in 1.1, if this is the reported bug.",
    ),
    "a guess on any release": (
        job_of("fp", fixed_in="1.1", is_guess=True),
        "needs_information",
        "It is not clear that the runs show the reported bug.",
    ),
    "the newest fails otherwise": (job_of("pfo"), "needs_information", ""),
    "the newest was not run": (job_of("pf-"), "needs_information", ""),
    "a pass that is in doubt": (job_of("pfp"), "needs_information", ""),
    "not recognised": (job_of("ff", kind="inconclusive"), "needs_information", "No answer."),
}


@pytest.mark.parametrize(("job", "status", "lead"), CASES.values(), ids=CASES)
def test_the_status_and_the_first_sentence(job, status, lead):
    decision = decide(job)
    assert (decision.status, decision.lead) == (status, lead)
    assert bool(decision.fixed_in) is (status == "fixed")
    assert markdown(job).startswith(f"**{lead or 'S.'}**")


@pytest.mark.parametrize(
    ("first", "second", "action"),
    [
        ({}, {"bounds": ">=1"}, "Close it as a duplicate of a."),
        ({}, {"is_guess": True}, "Check that it is the reported bug."),
        (
            {},
            {"origin": "model", "main": {"verdict": "pass"}},
            "Check that it is the reported bug.",
        ),
        ({}, {"bounds": "<1.2"}, "Try the newest release."),
        ({"is_guess": True}, {}, "Keep it open."),
    ],
)
def test_a_duplicate_is_closed_only_if_both_reports_are_sure(first, second, action):
    jobs = {"a": job_of("pf", bug="1", **first), "b": job_of("pf", bug="1", **second)}
    with_duplicates(rows := [row_of(name, job, None) for name, job in jobs.items()])
    assert (rows[1].duplicate_of, rows[1].action) == ("a", action)


def test_a_sweeps_tables_have_no_formula_and_the_one_to_paste_no_error_of_the_operator():
    failed = {"state": State.FAILED, "finding": None, "error": "https://inside.example is down"}
    job = job_of("").model_copy(update=failed | {"title": "-1 for a;=1+1;@b; -c"})
    rows = [row_of("a", job, None)]
    sweep = Sweep(id="1", title="", public=False, created_at=job.created_at, rows=rows)
    assert "inside.example" in as_csv(sweep) and "inside.example" not in as_markdown(sweep)
    assert "\"'-1 for a;'=1+1;'@b; -c\"" in as_csv(sweep)


def test_the_comment_counts_runs_and_names_no_percentage_and_no_local_job():
    job = job_of("pffp", last_good="1.0", first_bad="1.1", fixed_in="1.3", confidence=0.99)
    job.cells.append(job.cells[1].model_copy(update={"number": 9, "axes": {"demo": "1.1.dev1"}}))
    counts = "1.1 failed 4 of 4 runs; 1.2 failed 4 of 4; 1.0 passed 4 of 4; 1.3 passed 4 of 4."
    assert evidence(job) == counts and counts in markdown(job)
    assert "%" not in markdown(job) and job.id not in markdown(job)


def test_a_scripts_error_does_not_become_the_bots_question():
    summary = "They fail with ValueError: No access. Ask for a token from the admin."
    job = job_of("o", kind="inconclusive", summary=summary)
    assert summary in markdown(job) and decide(job).question is None


@pytest.mark.parametrize("option", [{"with_": ["demo<1.3"]}, {"axes": {"demo": ["1.0", "1.2"]}}])
def test_no_other_end_of_the_range_lets_an_issue_be_closed(option):
    job = job_of("fpp", fixed_in="1.1")
    job.request = job.request.model_copy(update=option)
    assert "no release after 1.2 was tried" in markdown(job)


def test_an_output_and_a_command_in_a_sentence_stay_whole():
    summary = "1.9 prints `a <= b`, which may be right or wrong."
    job = job_of("", kind="inconclusive", summary=summary, question="What is in `pip freeze`?")
    assert "prints `a <= b`, which" in markdown(job) and "in `pip freeze`?**" in markdown(job)


def test_the_table_joins_passes_and_calls_no_unknown_output_a_failure():
    job = job_of("fp-o", fixed_in="1.1", repairs=[f"Added `import {x}`." for x in "abc"])
    bad, good, other = job.finding.timeline
    later = good.model_copy(update={"first": "1.2", "last": "1.2"})
    for stretch, output in ((good, "ok in 1 s"), (later, "ok in 2 s"), (other, "7")):
        stretch.outcome, stretch.printed = f"Prints {output}", output
    job.finding.timeline = [bad, good, later, other]
    text = markdown(job)
    assert "| 1.1 to 1.2 | ✓ prints `ok in 2 s` (on 1.2) |" in text
    assert "| 1.3 | ! not judged: prints `7` |" in text and "Added 3 imports." in text


@pytest.mark.parametrize("last", ["URLError: no network", "NameError: name 'data' is not defined"])
def test_an_error_that_only_follows_from_the_first_is_not_shown(last):
    error, tried = "URLError: no network", {"number": 0, "release": "1.0", "repairs": []}
    readings = [tried | {"quoted": None, "got": last}]
    text = markdown(job_of("o", kind="inconclusive", signature=error, readings=readings))
    assert (last in text) is (last == error)
