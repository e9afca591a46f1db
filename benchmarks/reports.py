"""Runs `triage` on bug reports whose answers are known, and counts right, no answer and wrong.

    python benchmarks/reports.py benchmarks/bug_reports/answered
    python benchmarks/reports.py reports.jsonl --only sympy --as-pasted

A source is one of these:

- a .jsonl file with one report a line: `id`, `report`, `package`, `range`, `first_bad`, `fixed_in`,
  and perhaps `python`, `source`, `date`, and the releases measured to be `bad` and `passing`;
- a folder with NAME.md and NAME.json for each;
- a folder of folders, each with the `args` of a command in expected.json;
- a .toml file of reports on a made-up package, which are always run as pasted.

A null `first_bad` means that no release of the range passes before the bug. `"is_bug": false` marks
a report that must get no boundary. With `--as-pasted` the search covers the whole history, so an
answer is right if it has the measured edges and no measured release contradicts it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.model_replies import RecordedModel
from tests.support.wheels import build_wheel

RIGHT, PARTLY, NO_ANSWER, WRONG = "right", "in part", "no answer", "WRONG"


@dataclass(frozen=True)
class Case:
    name: str
    answer: dict
    arguments: list[str]
    folder: Path | None = None
    report: str | None = None  # for standard input
    variables: dict[str, str] = field(default_factory=dict)


def cases_in(source: Path, as_pasted: bool, scratch: Path) -> Iterator[Case]:
    if source.suffix == ".toml":
        for name, case in tomllib.loads(source.read_text()).items():
            yield made_up_case(name, case, scratch / name)
    elif source.is_file():
        for answer in map(json.loads, source.read_text().splitlines()):
            yield triage_case(answer["id"], answer["report"], answer, as_pasted)
    for path in sorted(source.glob("*.md")):
        answer = json.loads(path.with_suffix(".json").read_text())
        yield triage_case(path.stem, path.read_text(), answer, as_pasted)
    for path in sorted(source.glob("*/expected.json")):
        answer = json.loads(path.read_text())
        yield Case(path.parent.name, answer, answer["args"], path.parent)


def triage_case(name: str, report: str, answer: dict, as_pasted: bool) -> Case:
    if as_pasted:  # the bot knows the address and date, and nothing else
        link = ["--source-url", answer["source"]] if answer.get("source") else []
        link += ["--reported-on", answer["date"]] if answer.get("date") else []
        return Case(name, answer | {"as_pasted": True}, ["triage", "-", *link], report=report)
    arguments = ["triage", "-", "--range", answer["range"]]
    arguments += [] if answer.get("run_without_package") else ["--package", answer["package"]]
    arguments += ["--python", answer["python"]] if answer.get("python") else []
    return Case(name, answer, arguments, report=report)


def made_up_case(name: str, case: dict, wheels: Path) -> Case:
    others = case.get("requires", [])
    for number, letter in enumerate(case["history"]):
        build_wheel(wheels, "demo", f"1.{number}", case["code"][letter], requires=others)
    for other in others:
        for version, source in case[other].items():
            build_wheel(wheels, other, version, source)
    answer, index = {"fields": case["answer"]}, {"BISECTRIX_INDEX": str(wheels)}
    return Case(name, answer, ["triage", "-"], report=case["report"], variables=index)


def grade(answer: dict, finding: dict | None) -> str:
    if not finding:
        return NO_ANSWER
    kind = finding["kind"]
    if "fields" in answer:
        wanted = {k: v if v and isinstance(v, list) else [v] for k, v in answer["fields"].items()}
        if all(finding[name] in choices for name, choices in wanted.items()):
            return RIGHT
    if not answer.get("is_bug", True) or answer.get("kind") == "not_reproduced":
        return RIGHT if kind in ("inconclusive", "not_reproduced") else WRONG
    if kind == "inconclusive":
        return NO_ANSWER
    if "fields" in answer or kind not in ("regression", "never_worked"):
        return WRONG
    start = finding["first_bad"] if kind == "regression" else None
    claims = {
        "start": (start, answer.get("first_bad")),
        "fix": (finding["fixed_in"], answer["fixed_in"]),
    }
    if answer.get("as_pasted"):
        if finding["package"] != answer["package"].lower() or contradicts(answer, finding):
            return WRONG
        claims = {name: pair for name, pair in claims.items() if pair[1]}
    differing = {name for name, (ours, theirs) in claims.items() if not is_same(ours, theirs)}
    withheld = {doubt["claim"] for doubt in finding.get("doubts", ())}
    withheld |= {"start"} if not start and finding["untested"] else set()
    return RIGHT if not differing else PARTLY if differing <= withheld else WRONG


def is_same(ours: str | None, theirs: str | None) -> bool:
    """Only final releases were measured, so a candidate stands for the release that it leads to."""
    if not ours or not theirs:
        return ours == theirs
    return Version(theirs) in (Version(ours), Version(Version(ours).base_version))


def contradicts(answer: dict, finding: dict) -> bool:
    """Whether a release that was measured lies on the wrong side of an edge that is claimed."""
    bad, passing = ({*map(Version, answer.get(side, ()))} for side in ("bad", "passing"))
    first, fix = Version(finding["first_bad"]), finding["fixed_in"] and Version(finding["fixed_in"])
    is_open = not fix and any(doubt["claim"] == "fix" for doubt in finding.get("doubts", ()))
    inside = {one for one in passing if first <= one and (one < fix if fix else not is_open)}
    edges = {Version(one) for one in (finding["last_good"], finding["fixed_in"]) if one}
    return bool(inside or edges & bad)


def run(case: Case, options: list[str], keep: Path) -> tuple[str, str]:
    """The grade, and what the command said."""
    is_extract = case.arguments[0] == "extract"
    command = [sys.executable, "-m", "bisectrix", *case.arguments, "--json"]
    command += [] if is_extract else ["--stop-at", "release", *options]
    variables = os.environ | case.variables
    done = subprocess.run(
        command, input=case.report, cwd=case.folder, env=variables, capture_output=True, text=True
    )
    if not done.stdout:
        return NO_ANSWER, done.stderr.strip()[-500:]
    (keep / f"{case.name.replace('/', '-')}.json").write_text(done.stdout)
    result = json.loads(done.stdout)
    if is_extract:
        agrees = all(result[side] in case.answer[side] for side in ("good", "bad"))
        return RIGHT if agrees else WRONG, f"good {result['good']}, bad {result['bad']}"
    finding = result["finding"]
    return grade(case.answer, finding), finding["summary"] if finding else result["error"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the reports' names")
    parser.add_argument("--as-pasted", action="store_true", help="give no package and no range")
    parser.add_argument("--keep", type=Path, help="a folder for each job's JSON")
    parser.add_argument("--model-replies", type=Path, help="a folder: see model_replies.py")
    arguments, options = parser.parse_known_args()  # the rest goes to each command
    counts: Counter[str] = Counter()
    recorded = RecordedModel(arguments.model_replies) if arguments.model_replies else nullcontext()
    with tempfile.TemporaryDirectory() as scratch, recorded as model:
        keep = arguments.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        for source in arguments.sources:
            for case in cases_in(source, arguments.as_pasted, Path(scratch)):
                if any(part in case.name for part in arguments.only):
                    if model:
                        case.variables["BISECTRIX_MODEL_URL"] = model.url_for(case.name)
                    began = time.monotonic()
                    result, said = run(case, options, keep)
                    counts[result] += 1
                    seconds = time.monotonic() - began
                    print(f"{result:9} {case.name}, {seconds:.0f} s: {said}", flush=True)
    print(", ".join(f"{counts[name]} {name.lower()}" for name in (RIGHT, PARTLY, NO_ANSWER, WRONG)))
    return 1 if counts[WRONG] or not counts else 0


if __name__ == "__main__":
    sys.exit(main())
