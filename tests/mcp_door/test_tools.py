"""`bisectrix mcp` as a process, driven by the SDK's own client."""

import os
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.github.samples import attach
from tests.support.cli import FINE, Cli, publish
from tests.support.github import GitHub
from tests.support.notebooks import notebook
from tests.support.service import Service
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap

SCRIPT = "import sample\nsample.check()\n"
QUICK = {"python": "3.11", "stop_at": "first-bad"}


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text


@pytest.fixture
def settings(tmp_path, index, shared_cache):
    publish(index, "pf")
    folders = {"home": tmp_path / "home", "cache": shared_cache, "index": index.folder}
    return folders | {"sandbox": "bubblewrap"}


@asynccontextmanager
async def connected(settings, *flags):
    variables = {f"BISECTRIX_{name.upper()}": str(value) for name, value in settings.items()}
    arguments = ["-m", "bisectrix", "mcp", *map(str, flags)]
    command = StdioServerParameters(
        command=sys.executable, args=arguments, env=os.environ | variables
    )
    async with Client(command) as client:
        yield Agent(client)


async def finds_a_bug_and_checks_a_fix(agent, wheel):
    tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
    assert tools.keys() == {"bisect", "triage", "sweep", "verify", "job", "cancel", "grid"}
    options = tools["bisect"].input_schema["properties"]["options"]["properties"]
    assert "hub" in options and "public" not in options
    assert [name for name in tools if tools[name].annotations.destructive_hint] == ["cancel"]

    started = await agent.call("bisect", script=SCRIPT, options=QUICK, wait=0)
    job = await agent.call("job", id=started["id"], wait=200)
    assert job["finding"]["first_bad"] == "1.1"
    assert "fails from 1.1" in job["comment"]
    known = await agent.call("grid", package="Sample", breaks="1.1")
    assert [row["job_id"] for row in known["rows"]] == [job["id"]]
    assert (
        "has not been tested" in (await agent.call("grid", package="sample", fixes="9"))["notes"][0]
    )
    checked = await agent.call("verify", job=job["id"], wheel=wheel.name, wait=200)
    assert checked["verdict"] == "pass"

    asked = await agent.call("triage", report="It crashes. Please fix.", wait=200)
    assert "no code" in asked["finding"]["summary"]
    report = f"sample 1.1 fails.\n```python\n{SCRIPT}```\nValueError: the sum is wrong"
    swept = await agent.call("sweep", reports={"a": report}, options={"python": "3.11"}, wait=0)
    swept = await agent.call("sweep", id=swept["id"], wait=200)
    assert [(row["report"], row["status"]) for row in swept["rows"]] == [("a", "still_fails")]
    cells = notebook("# It fails in sample 1.1.", f"open('a.txt').read()\n{SCRIPT}")
    given = {"files": {"a.txt": "1"}, "options": QUICK, "wait": 200}
    for tool, text in {"bisect": "script", "triage": "report"}.items():
        assert (await agent.call(tool, **{text: cells}, **given))["finding"]["first_bad"] == "1.1"
    slow = await agent.call("bisect", script=f"{SCRIPT}while True: pass", options=QUICK, wait=0)
    assert (await agent.call("cancel", id=slow["id"]))["state"] == "cancelled"
    assert "no job" in await agent.refusal("job", id="123")
    await agent.refusal("cancel", id=f"123/../{job['id']}")  # an id is no path
    return job


@pytest.fixture
def wheel(tmp_path):
    (tmp_path / "dist").mkdir()
    return build_wheel(tmp_path / "dist", "sample", "1.2", FINE)


def test_with_a_service(settings, wheel, tmp_path):
    async def work(service):
        own = {"token": service.token, "home": tmp_path / "unused"}
        async with connected(own, "--server", service.url, "--wheels", wheel.parent) as agent:
            job = await finds_a_bug_and_checks_a_fix(agent, wheel)
        assert service.job(job["id"])["state"] == "done"

    with Service(**settings) as service:
        anyio.run(work, service)


def test_here_and_with_no_way_out(settings, wheel, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("the operator's secret")
    outside = build_wheel(tmp_path, "sample", "1.3", FINE)
    (wheel.parent / outside.name).symlink_to(outside)
    header = f'# /// script\n# [tool.bisectrix]\n# own_repo = "{tmp_path}"\n# ///\n'

    async def work():
        async with connected(settings, "--wheels", wheel.parent) as agent:
            job = await finds_a_bug_and_checks_a_fix(agent, wheel)
            for name in ("sandbox", "index", "own_repo", "verify", "attachments", "callback_url"):
                options = {name: "none"}
                assert "not an option" in await agent.refusal("bisect", script="1", options=options)
                assert "not an option" in await agent.refusal("triage", report="1", options=options)
            assert "command line" in await agent.refusal("bisect", script=header + SCRIPT)
            assert "limit" in await agent.refusal("bisect", script=SCRIPT, options={"timeout": 8e4})
            assert "relative" in await agent.refusal("bisect", script=SCRIPT, files={"../x": ""})
            for name in (str(outside), f"../{outside.name}", outside.name):
                assert "bare name" in await agent.refusal("verify", job=job["id"], wheel=name)
            for repo in (str(tmp_path), tmp_path.as_uri(), "https://example.test/a"):
                assert "https://" in await agent.refusal(
                    "verify", job=job["id"], ref="a", repo=repo
                )
            reads = f"print(open({str(secret)!r}).read())"
            grid = {"axes": {"python": ["3.11"]}}
            read = await agent.call("bisect", script=reads, options=grid, wait=200, sandbox="none")
            assert "FileNotFoundError" in read["comment"]
            named = await agent.call("triage", report=str(secret), wait=200)
            assert "operator's secret" not in str([read, named])
            return await agent.call("bisect", script="while True: pass", options=grid, wait=0)

    left = anyio.run(work)
    assert Cli(tmp_path, settings["cache"]).json("show", left["id"])["state"] == "cancelled"


def test_it_does_not_start_without_a_sandbox(tmp_path, shared_cache):
    refused = Cli(tmp_path, shared_cache, sandbox="none").run("mcp", code=2)
    assert "need a sandbox" in refused.stderr


def test_triage_fetches_a_linked_file_and_replaces_its_secret(settings, tmp_path, shared_cache):
    async def run(github):
        link = attach(github, "db.ini", b"password = swordfish")
        async with connected(settings | {"github_api": github.url}) as agent:
            return await agent.call("triage", report=f"```python\n{SCRIPT}```{link}", wait=0)

    with GitHub() as github:
        job = Cli(tmp_path, shared_cache).json("show", anyio.run(run, github)["id"])
    assert job["request"]["files"] == {"db.ini": "password = zzzzzzzzz"}
