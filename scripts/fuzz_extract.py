"""Fuzzes the reading of reports. It needs atheris, which is not a development dependency.

    python scripts/fuzz_extract.py -max_total_time=120

Arguments go to libFuzzer. A crash, or an input that takes over ten seconds, ends it with the input
saved in the current folder.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bisectrix"]):
    import bisectrix.propose.extraction
    import bisectrix.propose.request  # noqa: F401
    from bisectrix.inputs.script.read import read_script
    from bisectrix.propose import extract, to_request

REPORTS = Path(__file__).parent.parent / "tests/propose/samples"


def read_report(data: bytes) -> None:
    found = extract(data.decode(errors="surrogateescape"))
    request, _ = read_script(to_request(found))
    assert request.reported
    assert found.runnable == (request.reported.why_not is None)
    found.model_dump_json()


def main() -> None:
    forms = tomllib.loads((REPORTS / "forms.toml").read_text())
    seeds = [form["report"] for form in forms.values()]
    seeds += [path.read_text() for path in REPORTS.glob("*.md")]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        options = ["-seed=1", "-timeout=10", "-max_len=8192", *sys.argv[1:]]
        atheris.Setup([sys.argv[0], *options, corpus], read_report)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
