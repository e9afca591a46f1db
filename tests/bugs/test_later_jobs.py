"""What ordinary later jobs do to a known bug. The search, the judge and the store are real."""

import itertools
from dataclasses import replace

import pytest

from bisectrix.app import App
from bisectrix.bugs.grid import GridQuery, GridStore, GridView, upgrade_queries
from bisectrix.bugs.marks import Effect, Marks
from bisectrix.bugs.records import Bugs
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Overrule
from bisectrix.report.badge import badge
from bisectrix.report.markdown import markdown
from bisectrix.report.words import headline, kind_label
from bisectrix.settings import load_settings
from bisectrix.store.job_reader import JobReader
from bisectrix.store.jobs import Sender
from bisectrix.store.tokens import TokenStore
from bisectrix_runner.contract import Ending, Run
from tests.bugs.test_rows import drawn
from tests.http.seeded import seed
from tests.jobs.conftest import JobsUnderTest, ScriptedPool
from tests.support.index import Index

WRONG = ("1.3", "1.4", "1.5")
_numbers = itertools.count()


def raising(error, statement="toy.check()", function="check"):
    frames = f'  File "repro.py", line 2, in <module>\n    {statement}\n'
    if function:
        frames += f'  File "/env/site-packages/toy/a.py", line 3, in {function}\n    raise it\n'
    return Run(Ending.EXITED, 1, stderr=f"Traceback (most recent call last):\n{frames}{error}\n")


def prints(release, _):
    return Run(Ending.EXITED, 0, stdout=f"sum\n{41 if release in WRONG else 42}\n")


def fails(release, _, **where):
    return raising("ValueError: no rows", **where) if release in WRONG else Run(Ending.EXITED, 0)


class Script:
    """One script, with bugs of its own. `does` gives its run from a release and a task."""

    def __init__(self, bench, does):
        self.bench, self.does = bench, does
        self.name = f"script{next(_numbers)}x"
        self.text = f"import toy\ntoy.check()  # {self.name}\n"
        self.grid = GridStore(bench.app.database)

    def run(self, *releases, header="", by="tester", **options):
        def decide(task):
            """It fails in a function of its own, or it would be another script's bug."""
            run = self.does(task.lock.versions["toy"], task)
            return replace(run, stderr=run.stderr.replace("in check", f"in {self.name}"))

        self.bench.pool.decide = decide
        options |= {"axes": {"toy": list(releases)}} if releases else {}
        options.setdefault("title", self.name)
        request = self.bench.request(script=header + self.text, **options)
        return self.bench.ended(self.bench.jobs.submit(request, Sender(by)))

    def rows(self, package="toy", **query):
        return self.grid.rows(GridQuery(package, self.name, **query), 10)

    def drawn(self):
        """For each of its bugs, as in `test_rows.drawn` but with nothing in capitals."""
        return [drawn(row).lower() for row in self.rows()]

    def upgrade(self, old, new):
        queries = upgrade_queries("toy", old, new).items()
        found = ((name, self.grid.rows(query, 100)) for name, query in queries)
        return [name for name, rows in found for row in rows if row.title == self.name]


@pytest.fixture(scope="module")
def bench(tmp_path_factory, shared_cache):
    with Index(tmp_path_factory.mktemp("index")) as index:
        for minor in range(8):
            index.add("toy", f"1.{minor}", uploaded=f"2024-{minor + 1:02}-01", requires=["cog"])
        for release, day in {"1.0": "2023-12-01", "2.0": "2024-04-10", "3.0": "2024-04-20"}.items():
            index.add("cog", release, uploaded=day)
        folders = {"home": tmp_path_factory.mktemp("home"), "cache": shared_cache}
        with App(load_settings(**folders, index=index.url)) as app:
            app.pool = ScriptedPool()
            with app.jobs.serving():
                yield JobsUnderTest(app)


def test_a_range_that_starts_inside_a_bug_of_the_output_is_judged_by_that_bug(bench):
    script = Script(bench, prints)
    first, later = script.run(), script.run(range=">=1.4")
    assert (later.finding.first_bad, later.finding.fixed_in) == ("1.4", "1.6")
    assert later.finding.bug == first.finding.bug == script.rows()[0].bug
    assert script.drawn() == ["pppfffpp"]
    assert not script.rows(effects={Effect.BREAKS: "1.6"})


def test_older_releases_correct_a_first_job_that_started_inside_the_bug(bench):
    script = Script(bench, prints)
    inverted, later = script.run(range=">=1.4"), script.run()
    assert (inverted.finding.first_bad, later.finding.first_bad) == ("1.6", "1.3")
    assert script.drawn() == ["pppfffpp"] and script.rows()[0].job_id == later.id


@pytest.mark.parametrize("lack", ["AttributeError: no attribute 'check'", "ValueError: no option"])
def test_a_release_that_is_too_old_for_the_script_is_no_new_bug(bench, lack):
    def does(release, task):
        return raising(lack, function=None) if release == "1.0" else fails(release, task)

    script = Script(bench, does)
    script.run(range=">=1.2")
    assert script.run("1.0", "1.1").bug is None
    assert script.drawn() == ["oppfffpp"]


def test_a_variable_that_avoids_the_bug_does_not_fix_it(bench):
    def does(release, task):
        return fails("1.7" if "SAFE" in task.variables and release >= "1.4" else release, task)

    script = Script(bench, does)
    script.run(range="<=1.5")
    assert script.run(env={"SAFE": "1"}).finding.fixed_in == "1.4"
    [row] = script.rows()
    assert (drawn(row).lower(), row.finding.fixed_in) == ("pppfmmcc", None)
    assert {one for one, _ in Marks(row, "toy").effects()} == {"passes", "affects", "breaks"}
    assert script.upgrade("1.3", "1.7") == ["maybe_lost"]


def test_another_expect_header_or_title_is_the_same_bug(bench):
    script = Script(bench, fails)
    header = '# /// script\n# [tool.bisectrix]\n# range = ">=1.2"\n# ///\n'
    jobs = [script.run(), script.run(expect="no rows"), script.run(header=header, title="Mine")]
    [row] = script.rows()
    assert {job.finding.bug for job in jobs} == {row.bug}
    assert (row.title, row.job_count) == (script.name, 3)


def test_two_scripts_are_one_bug_only_with_one_error_from_the_same_frames_and_releases(bench):
    def script(wrong=WRONG, error="KeyError: 'row'", **where):
        where.setdefault("function", "shared")
        return Script(
            bench, lambda at, _: raising(error, **where) if at in wrong else Run(Ending.EXITED, 0)
        )

    url, quick = "https://github.com/acme/toy/issues/", {"range": ">=1.2,<=1.4"}
    hidden = script().run(source_url=f"{url}1", title="Classified", **quick)
    first = script().run(source_url=f"{url}2", public=True, **quick)
    same = script(statement="toy.other_call()").run(source_url=f"{url}3", public=True, **quick)
    assert hidden.finding.bug == first.finding.bug == same.finding.bug
    assert [job.id for job in same.same_bug_as] == [hidden.id, first.id]
    said = "a known bug, also reported in [acme/toy issue 2](https://redirect.github.com/acme/toy/"
    assert f"{said}issues/2).\n" in markdown(same) and "known bug" not in markdown(first)
    others = [script(function="elsewhere"), script(error="KeyError: 'x'"), script(wrong=["1.4"])]
    assert len({same.finding.bug, *(one.run(**quick).finding.bug for one in others)}) == 4


def test_two_wrong_outputs_are_one_bug_only_with_the_same_guilty_function(database):
    def bug(script, function):
        change = {"functions": [function], "package": "toy", "old": "1", "new": "2"}
        finding = {"last_good": "1", "first_bad": "2", "change": change}
        job_id = seed(database, script, "pf", finding=finding, expect="41", output="41")
        return JobReader(database).get(job_id).finding.bug

    assert bug("one", "toy.py:total") == bug("two", "toy.py:total") != bug("three", "toy.py:mean")


def test_judging_again_and_undoing_it_leaves_the_bug_as_it_was(bench):
    script = Script(bench, fails)
    job = script.run()
    Bugs(bench.app.database).rename(job.bug, f"{script.name} by hand", None)

    def is_as_it_was():
        [row] = script.rows()
        assert (row.bug, row.title) == (job.bug, f"{script.name} by hand")
        return (drawn(row).lower(), row.passes_with, row.fails_with) == ("pppfffpp", {}, {})

    bench.jobs.revise(job.id, {"expect": "no rowz"}, None)
    assert bench.ended(job.id).finding.bug is None and not script.rows()
    bench.jobs.revise(job.id, {"expect": "no rows"}, None)
    assert bench.ended(job.id).finding.bug == job.bug and is_as_it_was()
    [number] = [cell.number for cell in job.cells if cell.axes["toy"] == "1.3"]
    for overrule in (Overrule(Verdict.PASS, "tester"), None):
        bench.jobs.overrule(job.id, number, overrule)
        bench.ended(job.id)
        assert is_as_it_was() == (overrule is None)


@pytest.mark.parametrize(
    ("role", "release", "verdict", "expected"),
    [
        ("guest", "1.3", "pass", "pffp"),
        ("guest", "1.2", "fail", "pffp"),
        ("guest", "1.6", "other", "pffp"),
        ("admin", "1.3", "pass", "ppfp"),
    ],
)
def test_only_an_admins_overrule_changes_a_bug_that_others_share(
    bench, role, release, verdict, expected
):
    script, name = Script(bench, fails), f"{role} {release}"
    TokenStore(bench.app.database).create(name, admin=role == "admin")
    first = script.run("1.2", "1.3", "1.4")
    own = script.run("1.2", "1.3", "1.4", "1.6", by=name)
    [number] = [cell.number for cell in own.cells if cell.axes["toy"] == release]
    bench.jobs.overrule(own.id, number, Overrule(Verdict(verdict), name))
    assert [cell.verdict for cell in bench.ended(own.id).cells if cell.overrule] == [verdict]
    assert script.drawn() == [expected]
    bench.jobs.delete(first.id)  # now the bug is its own
    [row] = script.grid.rows(GridQuery("toy", first.bug), 10)
    assert [cell.verdict for cell in row.cells if cell.overrule] == [verdict]


def test_an_overrule_in_a_job_without_the_bug_adds_it_to_no_release(bench):
    script = Script(bench, fails)
    script.run("1.2", "1.3")
    own = script.run("1.6", "1.7", by="b")
    bench.jobs.overrule(own.id, own.cells[-1].number, Overrule(Verdict.FAIL, "b"))
    bench.ended(own.id)
    assert script.drawn() == ["pfpp"]


@pytest.mark.parametrize("guest_is_first", [False, True])
def test_a_guests_pattern_does_not_widen_a_bug_that_others_share(bench, guest_is_first):
    def does(release, task):
        return raising("OSError: other", function="read") if release == "1.7" else fails(release, 0)

    script = Script(bench, does)
    order = [{}, {"by": "guest", "expect": "Error"}][:: -1 if guest_is_first else 1]
    first, second = (script.run("1.2", "1.3", **options) for options in order)
    assert first.bug == second.bug != script.run("1.6", "1.7").bug
    assert [drawn(row).lower() for row in script.rows() if row.bug == first.bug] == ["pfpo"]


@pytest.mark.parametrize(("role", "expected"), [("guest", "ppffp"), ("admin", "ffppf")])
def test_only_an_admins_claims_turn_anothers_bug_around(bench, role, expected):
    script, name = Script(bench, prints), f"{role} with claims"
    TokenStore(bench.app.database).create(name, admin=role == "admin")
    first = script.run(range=">=1.1,<=1.4")
    assert script.run(range=">=1.4,<=1.6", good="1.4", bad="1.6", by=name).bug == first.bug
    known = Marks(*script.rows(), "toy").known
    assert "".join("pf"[known[at]] for at in ("1.1", "1.2", "1.3", "1.4", "1.6")) == expected


def test_a_guests_pattern_judges_only_its_own_later_jobs(bench):
    script = Script(bench, prints)
    assert script.run("1.5", "1.6", expect="42", by="guest").bug
    for by, verdict in {"tester": "pass", "guest": "fail"}.items():
        assert {cell.verdict for cell in script.run("1.6", "1.7", by=by).cells} == {verdict}


def test_an_inverted_job_does_not_turn_a_guests_bug_around(bench):
    script = Script(bench, prints)
    first = script.run(range="<=1.3", expect="41", by="guest")
    assert script.run(range=">=1.4").bug == first.bug
    assert script.drawn() == ["pppfffpp"]


def test_a_mistyped_pattern_clears_no_release(bench):
    script = Script(bench, prints)
    script.run(range="<=1.3")
    script.run(*WRONG, "1.6", expect="fourty-one")
    assert script.drawn() == ["pppfffp"]


def test_a_range_that_starts_inside_the_bug_does_not_say_that_it_never_worked(bench):
    inside = Script(bench, fails).run(range=">=1.4")
    assert ">already fails on 1.4, fixed in 1.6<" in badge(inside)
    assert kind_label(inside.finding) == "start not known"
    always = Script(bench, lambda *_: raising("OSError: always")).run(range="<=1.1")
    assert ">never worked<" in badge(always) and kind_label(always.finding) == "never worked"


def test_a_guilty_dependency_has_the_bug_under_its_own_name(bench):
    def does(_, task):
        return raising("OSError: cog") if task.lock.versions["cog"] == "3.0" else fails("1.0", task)

    script = Script(bench, does)
    job = script.run(range=">=1.2,<=1.3")
    [row] = script.rows("cog", effects={Effect.BREAKS: "3.0"})
    assert (row.bug, Marks(row, "cog").known) == (job.bug, {"1.0": 0, "2.0": 0, "3.0": 1})
    assert GridView(script.grid, GridQuery("cog")).releases == ["1.0", "2.0", "3.0"]
    bench.jobs.delete(job.id)
    assert "cog" not in script.grid.packages()


def test_a_grid_of_a_script_that_only_prints_shows_the_outputs_that_differ(bench):
    script = Script(bench, prints)
    alone = script.run("1.2", "1.3", "1.4")
    assert [cell.detail for cell in alone.cells] == ["Prints 42", "Prints 41", "Prints 41"]
    assert 'some may be wrong: "42" in 1, "41" in 2' in headline(alone)
    assert "outputs differ" in badge(alone) and not script.rows()
    bisection = script.run(range="<=1.3")
    assert script.drawn() == ["pppff"]
    known = script.run("1.5", "1.6")
    assert ([cell.verdict for cell in known.cells], known.bug) == (["fail", "pass"], bisection.bug)


def test_a_public_job_is_not_judged_by_a_private_jobs_pattern(bench):
    script = Script(bench, prints)
    script.run(range="<=1.3", expect="41|classified")
    assert "classified" not in script.run(range=">=1.4", public=True).model_dump_json()
