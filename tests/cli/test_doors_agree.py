"""Each option means the same on the command line, in REST, the form, a header and /bisect."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import typer

from bisectrix.cli import build_commands, follow
from bisectrix.http.pages import job_form
from bisectrix.inputs.bot_command import parse_command
from bisectrix.inputs.options import check_door, parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.model.errors import BadInput
from bisectrix.model.options import OPTIONS
from bisectrix.model.plan import Survey
from bisectrix.model.request import Door, JobRequest

# By option: the texts that are typed, and the value that they mean.
SAMPLES = {
    "mode": (["grid"], "grid"),
    "package": (["Scikit_Learn"], "scikit-learn"),
    "range": ([">=2.1,<2.4"], ">=2.1,<2.4"),
    "good": (["v1.0"], "1.0"),
    "bad": (["2.0+cpu"], "2.0"),
    "python": (["3.10"], "3.10"),
    "cuda": (["cu121"], "12.1"),
    "os": (["Ubuntu22.04"], "ubuntu22.04"),
    "gcc": (["9"], "9"),
    "gpu": (["RTX 4090"], "RTX 4090"),
    "gpus": (["0"], 0),
    "requires_python": ([">=3.9"], ">=3.9"),
    "over": (["GCC"], "gcc"),
    "axes": (
        ["gcc=7,9", "gcc=11", 'env.A=0,"0,1",', "numpy=>=1,<2"],
        {"gcc": ["7", "9", "11"], "env.A": ["0", "0,1", ""], "numpy": [">=1,<2"]},
    ),
    "expect": ([r" \d+ NaN"], r" \d+ NaN"),
    "slower_than": (["1.5"], 1.5),
    "more_memory_than": (["1.5"], 1.5),
    "stop_at": (["first-bad"], "first-bad"),
    "nightlies": (["True"], True),
    "fresh": (["True"], True),
    "repeats": (["3"], 3),
    "candidates": (["2.0rc1", "2.0rc2"], ["2.0rc1", "2.0rc2"]),
    "with": (["a", "b<2"], ["a", "b<2"]),
    "env": (["K=a=b", "L="], {"K": "a=b", "L": ""}),
    "hub": (["https://huggingface.co/a/b", "datasets/c@v1"], ["a/b", "datasets/c@v1"]),
    "language": (["shell"], "shell"),
    "timeout": (["5"], 5.0),
    "memory": (["1G"], "1G"),
    "max_runs": (["7"], 7),
    "max_seconds": (["60.5"], 60.5),
    "title": (["A bug"], "A bug"),
    "source_url": (["https://example.test/1"], "https://example.test/1"),
    "reported_on": (["2025-03-27T10:00:00Z"], "2025-03-27"),
    "shrink": (["True"], True),
    "exhaustive": (["True"], True),
    "repo": (["https://example.test/a/b"], "https://example.test/a/b"),
    "own_repo": (["git://example.test/a"], "git://example.test/a"),
    "public": (["True"], True),
}
NOT_TAKEN = {("mode", Door.CLI), ("mode", Door.BOT), ("language", Door.HEADER), ("repo", Door.CLI)}
NOT_TAKEN |= {("own_repo", door) for door in Door if door is not Door.CLI}
NOT_TAKEN |= {("public", Door.HEADER), ("public", Door.BOT)}


class Submitted(Exception):
    pass


def by_the_form(fields):
    no_releases = Survey(None, (), None, ())
    return job_form.request_of(JobRequest(script="pass"), fields, lambda _: no_releases)


@pytest.fixture
def send(monkeypatch, tmp_path):
    """Sends one option through a door, and gives the request that comes out."""

    def submit(_app, request, _title, **_):
        raise Submitted(request)

    monkeypatch.setattr(follow, "run", submit)
    (tmp_path / "script").write_text("pass\n")

    def through(door, name):
        option, (texts, value) = OPTIONS[name], SAMPLES[name]
        words = [word for text in texts for word in (option.flag, text)]
        words = [option.flag] if option.is_switch else words
        if door is Door.CLI:
            command = [option.use.mode or "bisect", str(tmp_path / "script"), *words]
            with pytest.raises(Submitted) as submitted:
                typer.main.get_command(build_commands()).main(command, standalone_mode=False)
            return submitted.value.args[0]
        if door is Door.BOT:
            return parse_request(parse_command(f"/bisect {shlex.join(words)}") | {"script": "pass"})
        if door is Door.FORM:
            return by_the_form({name: "\n".join(texts)})
        if door is Door.HEADER:
            toml = json.dumps(value).replace('": ', '" = ')
            header = f"# /// script\n# [tool.bisectrix]\n# {name} = {toml}\n# ///\n"
            return merge_header(JobRequest(script=header))
        check_door([name], door)
        return parse_request({"script": "pass", name: value})

    return through


def test_every_option_has_a_sample():
    assert SAMPLES.keys() == OPTIONS.keys()


@pytest.mark.parametrize("name", SAMPLES)
def test_every_door_gives_the_same_value(send, name):
    doors = [door for door in Door if (name, door) not in NOT_TAKEN]
    values = {door: send(door, name).model_dump()[name] for door in doors}
    assert values == dict.fromkeys(doors, SAMPLES[name][1])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_written_option_reads_back(name):
    option, value = OPTIONS[name], SAMPLES[name][1]
    request = parse_request({"script": "pass", name: option.read(option.write(value))})
    assert request.model_dump()[name] == value


@pytest.mark.parametrize("door", [Door.REST, Door.HEADER, Door.BOT])
def test_an_option_can_be_for_the_command_line_alone(send, monkeypatch, door):
    use = OPTIONS["title"].use._replace(doors=Door.CLI)
    monkeypatch.setitem(OPTIONS, "title", replace(OPTIONS["title"], use=use))
    assert send(Door.CLI, "title").title == "A bug"
    with pytest.raises(BadInput, match=r"on the command line|not an option of /bisect"):
        send(door, "title")


@pytest.mark.parametrize("door", [Door.HEADER, Door.BOT])
def test_a_strangers_text_cannot_make_a_job_public(send, door):
    with pytest.raises(BadInput, match="public"):
        send(door, "public")


def test_the_form_ignores_spaces_around_names_and_values():
    request = by_the_form({"axes": ' env.A = a, "b, c"\n\n', "env": "K = v w \r\n"})
    assert (request.axes, request.env) == ({"env.A": ["a", "b, c"]}, {"K": "v w"})


def test_the_top_level_help_loads_no_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "bisectrix", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "triage" in done.stdout
    assert "typer" in done.stderr and "pydantic" not in done.stderr
