"""The compatibility grid's answers, from real runs and from seeded jobs."""

import csv
import html
from itertools import product

import pytest

from tests.http.seeded import seed
from tests.http.toy import QUICK, RELEASES, WRONG, fresh, on, text_of

pytestmark = pytest.mark.bubblewrap


def grid(site, package="toy", **query):
    return site.client.get("/api/v1/grid", params={"package": package, **query}).json()


def table(site, package="toy", **query):
    """Each line of the CSV, from its first verdict on."""
    text = site.client.get("/api/v1/grid.csv", params={"package": package, **query}).text
    return [line[4:] for line in csv.reader(text.splitlines())]


def test_a_bug_that_only_prints_is_seen_in_an_earlier_grid_and_shows_its_workaround(site):
    script = fresh("import os, toy\nprint(42 if 'SAFE' in os.environ else toy.ANSWER)\n")
    plain = site.run(script, **on(*RELEASES[2:7]))
    first = site.run(script, title="only-prints", **QUICK)
    site.run(script, env={"SAFE": "1"}, **on("1.3"))
    site.run(script, timeout=0.001, **on("1.3"))
    [row] = grid(site, q="only-prints", affects="1.3")["rows"]
    assert row["finding"] == first["finding"]
    assert (row["fails_with"], row["passes_with"]) == ({"env.SAFE": [""]}, {"env.SAFE": ["1"]})
    assert {cell["axes"]["toy"] for cell in row["cells"] if cell["verdict"] == "fail"} == {*WRONG}
    assert "passes with SAFE=1" in text_of(site.client.get("/grid?package=toy&q=only-prints"))
    [number] = [cell["number"] for cell in plain["cells"] if cell["axes"]["toy"] == "1.4"]
    assert "counts this test as fail" in site.client.get(f"/jobs/{plain['id']}/cells/{number}").text


def test_a_grid_of_listed_releases_blames_only_between_neighbours(site):
    script = fresh("import toy\nassert toy.ANSWER == 42, 'listed-releases'\n")
    site.run(script, **on("1.2", "1.3", "1.7"))
    assert len(grid(site, q="listed-releases", breaks="1.3")["rows"]) == 1
    assert not grid(site, q="listed-releases", fixes="1.7")["rows"]
    assert "listed-releases" in text_of(site.client.get("/releases/toy/1.7")).split("May fix")[1]
    assert "no such final release" in grid(site, affects="9.9")["notes"][0]


def test_two_assertions_are_two_bugs_and_a_typing_mistake_is_none(site):
    script = fresh("import toy\nassert toy.ANSWER == 42\nassert toy.ANSWER == 41\n")
    for release in ("1.2", "1.3", "1.4"):
        site.run(script, title="two-assertions", **on(release))
    found = sorted(table(site, q="two-assertions", range=">=1.2,<=1.4")[1:])
    assert found == [["fail", "other", "other"], ["other", "fail", "fail"]]
    site.run(fresh("import toy\nprint(toy.ANSWR)\n"), title="misspelt", **on("1.2", "1.3"))
    assert not grid(site, q="misspelt")["rows"]


@pytest.fixture(scope="module")
def kit(database):
    lines = {"gained": "pff.", "lost": "fpp.", "kept": "f.f.", "unsure": ".ff.", "open": "f..."}
    for title, line in lines.items():
        seed(database, title, line, package="kit2")
    return "kit2"


NOTES = {
    "some bugs": ({"affects": "1", "q": "no-match"}, "1 of the 5 known bugs"),
    "spelt otherwise": ({"affects": "v2.0"}, "kit2 2 has not been tested for 1 of"),
    "in a range, but never run": ({"affects": "4"}, "has not been tested for any known bug"),
    "no such release": ({"affects": "9.9"}, "has not been tested for any known bug"),
    "no such value": ({"where": "gcc=3"}, "never tested with gcc 3: 5 of the 5 known bugs"),
    "an empty range": ({"range": ">9"}, "No tested release of kit2 is in that range"),
}


@pytest.mark.parametrize(("query", "said"), NOTES.values(), ids=NOTES)
def test_what_was_not_tested_is_said(site, kit, query, said):
    assert said in " ".join(grid(site, kit, **query)["notes"])
    page = site.client.get("/grid", params={"package": kit, **query})
    assert said in html.unescape(page.text)


def test_an_unknown_package_is_not_free_of_bugs(site):
    assert "does not mean that it has none" in grid(site, "unheard-of")["notes"][0]
    assert table(site, "unheard-of") == [[]]


def test_an_upgrade_gains_and_loses_bugs(site, kit):
    query = {"package": kit, "from": "1", "to": "3.0"}
    found = site.client.get("/api/v1/upgrade", params=query).json()
    lists = ("gained", "lost", "maybe_gained", "maybe_lost")
    titles = [[row["title"] for row in found[name]] for name in lists]
    assert titles == [["gained"], ["lost"], ["unsure"], ["open"]]
    assert len(found["notes"]) == 2
    page = text_of(site.client.get("/upgrade", params=query))
    assert "Bugs that you gain · 1 gained" in page and "Bugs that you lose · 1 lost" in page


def test_an_export_has_every_row_in_its_range(site, database):
    for number in range(210):
        seed(database, f"bug {number}", "f..f" if number else "fpp.", package="many")
    query = {"package": "many", "range": ">=2,<4", "affects": "2"}
    page = site.client.get("/grid", params=query).text
    links = [link.split('"')[0] for link in html.unescape(page).split('href="') if "/grid." in link]
    as_json, as_csv = (site.client.get(link) for link in links)
    whole = as_json.json()
    assert (len(whole["rows"]), whole["releases"], whole["next"]) == (209, ["2", "3"], None)
    assert (whole["rows"][0]["cells"], whole["rows"][0]["inferred"]) == (
        [],
        dict.fromkeys("23", "fail"),
    )
    lines = as_csv.text.splitlines()
    assert len(lines) == 210 and lines[0].endswith("finding,2,3")
    paged = grid(site, **query)
    assert len(paged["rows"]) == 50 and paged["next"]
    assert table(site, "many", q="no-match", range="<3") == [["1", "2"]]
    assert site.client.get("/api/v1/grid.json?package=many&q=no-match").json()["rows"] == []


PLATFORMS = {
    "cuda": ("11.8", "12.1"),
    "gcc": ("7", "9"),
    "os": ("debian12", "debian13"),
    "gpu": ("A100", "H100"),
    "python": ("3.11", "3.12"),
}


@pytest.fixture(scope="module")
def platforms(database):
    """For each axis, a bug that needs its first value on releases 1 to 3, and any value on 4."""
    mixes = [dict(zip(PLATFORMS, values, strict=True)) for values in product(*PLATFORMS.values())]

    def line(mix, axis):
        letters = "f.ff" if mix[axis] == PLATFORMS[axis][0] else "p.pf"
        return " ".join([*(f"{name}={value}" for name, value in mix.items()), letters])

    return {
        axis: seed(database, f"needs-{axis}", *(line(mix, axis) for mix in mixes), package="wide")
        for axis in PLATFORMS
    }


@pytest.mark.parametrize("axis", PLATFORMS)
def test_a_grid_is_pivoted_by_each_axis(site, platforms, axis):
    values, query = list(PLATFORMS[axis]), {"columns": axis, "q": f"needs-{axis}"}
    assert table(site, "wide", **query) == [values, ["fail", "fail (some cells)"]]
    for release in ({"affects": "3"}, {"where": "wide=3"}, {"range": "<4"}):
        assert table(site, "wide", **query, **release) == [values, ["fail", "pass"]]
    assert table(site, "wide", **query, affects="2")[1] == ["fail (inferred)", "pass (inferred)"]
    others = table(site, "wide", columns=axis, affects="3")[1:]
    assert others.count(["fail (some cells)"] * 2) == len(PLATFORMS) - 1

    page = site.client.get("/grid", params={"package": "wide", "affects": "3", **query})
    said = "fails with {0} passes with {1} ✗ {0} ✓ {1}"
    assert said.format(*(f"{axis} {value}" for value in values)) in text_of(page)
    own = site.client.get(f"/jobs/{platforms[axis]}", params={"columns": axis})
    assert f"{axis} {' '.join(values)}" in text_of(own)
    assert own.text.count('id="cell-') == 96
