import re
import shlex
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bisectrix.cli import result
from bisectrix.model.cell import Patch
from bisectrix.model.finding import Finding, OtherBug, Outputs
from bisectrix.model.job import Job, JobCell
from bisectrix.model.notes import ForOperator
from bisectrix.model.options import OPTIONS
from bisectrix.model.request import JobRequest
from bisectrix.report.badge import badge
from bisectrix.report.command import command
from bisectrix.report.markdown import markdown

PIECES = ["@octocat", "#12", "GH-12", "a/b#3", "https://x.test", "www.x.test", "deadbeef12", "`"]
PIECES += [
    "```",
    "~~~",
    "\n",
    "\r",
    " ",
    "|",
    "\\",
    "<img>",
    "</details>",
    "[a](b)",
    ".",
    "\x1b[31m",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def a_job(text="text", releases=30):
    versions = [f"1.{number}" for number in range(releases)]
    cells = [
        JobCell(
            number=number,
            axes={"sample": version, "env.X": f"{text}{row}"},
            verdict="fail" if number >= 12 else "pass",
            runs=2,
            detail=text,
        )
        for number, version in enumerate(versions)
        for row in range(5)
    ]
    finding = Finding(
        kind="regression",
        package="sample",
        last_good="1.11",
        first_bad="1.12",
        untested=["1.0"],
        summary=f"Passes on sample 1.11, fails from 1.12. {text}",
        signature=text,
        symptom=text,
        outputs=Outputs(good=text, bad=text),
        other_bugs=[OtherBug(signature=text, releases=["1.0"])],
        workarounds=[text],
        notes=[text],
    )
    request = JobRequest(script=f"pass\n{text}", env={"X": text}, with_=["numpy<2"])
    return Job(
        id="abc",
        state="done",
        mode="bisect",
        package="sample",
        over="sample",
        title=text,
        created_at=datetime.now(UTC),
        releases=versions,
        notes=[text],
        request=request,
        finding=finding,
        cells=cells,
    )


def test_the_comment_leads_with_the_answer_and_is_short():
    comment = markdown(a_job(releases=500), "https://bisectrix.test/jobs/abc")
    head = comment.split("<details>")[0].splitlines()
    assert head[0].startswith("**Passes on sample 1.11, fails from 1.12.**")
    assert len(head) < 20 and len(comment) < 65_536
    assert "| 1.11 | 1.12 |" in head[2]


def test_the_comment_and_the_terminal_say_what_counted_as_the_bug(capsys):
    job = a_job(releases=2)
    job.finding.symptom = "A KeyError from the script."
    result.show(job)
    for text in (markdown(job).partition("<details>")[0], capsys.readouterr().out):
        assert "Counted as the bug: A KeyError from the script." in text


def test_the_comment_on_an_unreproduced_report_is_for_the_reporter():
    job = a_job(releases=2)
    job.request = JobRequest(script="f()", reported={})
    job.notes = ["The builds for CUDA 12 are used. --cuda names another."]
    job.operator_notes = job.notes
    job.finding = Finding(
        kind="inconclusive",
        summary="The runs did not show it. Raise the budget.",
        advice="Raise the budget.",
        repairs=["Added a call."],
        readings=[{"release": "1.1", "repairs": [], "quoted": "404", "got": "500"}],
        question="What did you expect?",
    )
    comment = markdown(job)
    assert re.search(
        r"(?s)Added a call.*404.*On 1\.1.*500.*What did you expect\?.*<details", comment
    )
    assert not any(word in comment for word in ("budget", "--cuda", "✓"))


def test_a_note_reaches_the_comment_unless_it_is_declared_for_the_operator():
    job, notes = a_job(releases=2), ["The budget ran out.", ForOperator("Ask the third machine.")]
    stored = Finding(kind="regression", summary="Found.", notes=notes).model_dump_json()
    job.finding = Finding.model_validate_json(stored)
    assert job.finding.notes == notes
    assert "The budget ran out." in markdown(job) and "third machine" not in markdown(job)


def test_the_comment_names_the_error_once():
    job = a_job(releases=2)
    job.finding.signature, job.finding.symptom = "KeyError: a", "The script ends with KeyError: a"
    assert markdown(job).count("KeyError: a") == 1


def test_the_views_show_the_repair_and_the_gpu_that_were_run():
    job = a_job(releases=1)
    job.request = JobRequest(
        script="first()", reported={"readings": [{"script": "first()"}, {"script": "second()"}]}
    )
    job.cells = [JobCell(number=1, axes={"gpu": "any"}, verdict="fail", patch=Patch(reading=1))]
    comment = markdown(job)
    assert "second()" in comment and "first()" not in comment
    assert "--gpus 1" in comment and "| a GPU |" in comment


@given(TEXT)
def test_no_text_of_a_stranger_is_outside_code(text):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown(a_job(text, 2)))
    inline = [child for block in blocks for child in block.children or ()]
    assert not [token for token in inline if token.type in ("link_open", "image")]
    outside = "".join(t.content for t in [*blocks, *inline] if t.type.startswith(("text", "html")))
    assert not re.search(r"@|#\d|GH-|x\.test|deadbeef|<img|\x1b|`", outside)
    assert outside.count("</details>") == 1


@given(TEXT)
def test_a_shell_reads_the_command_as_it_was_meant(text):
    words = shlex.split(command(a_job(text, 1)))
    assert words[-4:] == ["--with", "numpy<2", "--env", f"X={text}"]


@given(st.lists(st.text('a,"\n ', max_size=4), min_size=1, max_size=3, unique=True))
def test_the_command_gives_back_the_values_of_a_variable(values):
    job = a_job(releases=1)
    job.request = JobRequest(script="pass", axes={"env.X": values})
    assert OPTIONS["axes"].read(shlex.split(command(job))[-1:]) == {"env.X": values}


@pytest.mark.parametrize(
    ("mode", "flags"), [("bisect", "--good 1.0 --nightlies"), ("grid", "--repeats 2")]
)
def test_the_command_has_only_the_options_of_its_mode(mode, flags):
    job = a_job(releases=1)
    job.mode, job.request = mode, JobRequest(script="pass", good="1.0", nightlies=True, repeats=2)
    assert command(job) == f"bisectrix {mode} repro.py --package sample {flags}"


@pytest.mark.parametrize("host", ["github.com", "www.github.com", "GitHub.com"])
def test_a_packages_link_leaves_no_trace_on_an_issue(host):
    job = a_job(releases=1)
    job.finding.links = {"Changes": f"https://{host}/a/b/issues/1"}
    assert "(https://redirect.github.com/a/b/issues/1)" in markdown(job)


def test_the_badge_is_text_in_well_formed_svg():
    job = a_job()
    job.finding.first_bad = '"><script>\0'
    texts = [node.text for node in ElementTree.fromstring(badge(job)).iter() if node.text]
    assert texts[-2:] == ["sample", 'fails from "><script>']


def test_the_comment_quotes_only_the_code_that_the_script_uses():
    job = a_job(releases=2)
    files = {"helper.py": "used = 1", "settings.py": "unused = 1", "helper.csv": "rows,1"}
    job.request = JobRequest(script="import helper", files=files, reported={})
    assert [text for text in files.values() if f"\n{text}\n" in markdown(job)] == ["used = 1"]
