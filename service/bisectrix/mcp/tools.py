"""The tools. No argument names a path on this machine, a sandbox or an index."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypeVar

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field, WithJsonSchema

from bisectrix import __version__
from bisectrix.app import App
from bisectrix.inputs.linked import with_linked_files
from bisectrix.inputs.options import OPERATOR_SETTINGS, suggestion
from bisectrix.inputs.requests import script_request
from bisectrix.mcp.answers import JobAnswer, KnownBugs
from bisectrix.mcp.local import LocalJobs
from bisectrix.model import checked
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.job import Job
from bisectrix.model.options import options_of
from bisectrix.model.request import Door, JobRequest
from bisectrix.model.sweep import DEFAULT_LIMIT, Sweep, SweepRequest
from bisectrix.propose.attached import report_request
from bisectrix.redaction.addresses import Addresses

_T = TypeVar("_T")
_INSTRUCTIONS = """\
Bisectrix runs a reproducer in sandboxes across the releases of a Python package, and names the \
first failing release, function and commit. Write a script that fails (by an exception or an \
assert) only when the bug is there, and call `bisect`. Runs have no network; models that the \
script names are fetched from the Hugging Face hub beforehand. A job may take minutes: call `job` \
until its state is done. Claim only what the finding says."""
_POLL_SECONDS = 0.25
_WAIT_SECONDS = 45  # many clients give up on a call after a minute
_PAGE = 20
_NONE: dict[str, Any] = {}  # never changed
# An agent reads strangers' text, which must not be able to publish a job.
_OPTIONS = {option.name: option for option in options_of(Door.REST) if option.name != "public"}


def _options_schema() -> dict[str, Any]:
    fields = JobRequest.model_json_schema()["properties"]
    properties = {
        name: {"enum": option.choices, "description": option.field.description}
        if option.choices
        else {key: value for key, value in fields[name].items() if key not in ("title", "default")}
        for name, option in _OPTIONS.items()
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


Options = Annotated[dict[str, Any], WithJsonSchema(_options_schema())]
Files = Annotated[dict[str, str], Field(description="Text files beside the script: path to text.")]
Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for the job's end.")]


class Tools:
    """`wheels` is the one folder from which an agent may name a wheel, and `own_repo` the one
    repository of this machine.
    """

    def __init__(self, app: App, wheels: Path | None, own_repo: str | None) -> None:
        self._backend = app.client or app.enter_context(closing(LocalJobs(app, own_repo)))
        self._wheels, self._settings, self._keeper = wheels, app.settings, app.keeper

    def server(self) -> MCPServer:
        server: MCPServer = MCPServer(
            "bisectrix", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
        )
        for tool in (self.bisect, self.triage, self.sweep, self.verify):
            server.add_tool(tool, annotations=ToolAnnotations(destructive_hint=False))
        # By the protocol's ToolAnnotations, a tool that is not destructive only adds.
        ends_a_job = ToolAnnotations(destructive_hint=True, idempotent_hint=True)
        server.add_tool(self.cancel, annotations=ends_a_job)
        for reader in (self.job, self.grid):
            server.add_tool(reader, annotations=ToolAnnotations(read_only_hint=True))
        return server

    async def bisect(
        self,
        script: Annotated[
            str,
            Field(description="The text of a script (Python, shell or CUDA), tests or a notebook."),
        ],
        files: Files = _NONE,
        options: Options = _NONE,
        wait: Wait = _WAIT_SECONDS,
    ) -> JobAnswer:
        """Find the first release in which a script fails. With `axes`, run it in each cell."""

        def start() -> Job:
            values = _checked(options) | {"files": files, "script": script}
            return self._backend.submit(script_request(values, None, {}, self._keeper))

        return await self._follow(start, wait)

    async def triage(
        self,
        report: Annotated[str, Field(description="A bug report's text, not its address.")],
        files: Files = _NONE,
        options: Options = _NONE,
        wait: Wait = _WAIT_SECONDS,
    ) -> JobAnswer:
        """Find the reproducer in a bug report and bisect it, or learn what to ask the reporter."""

        def start() -> Job:
            values = _checked(options) | ({"files": files} if files else {})
            with with_linked_files(report, {}, self._settings, values) as linked:
                return self._backend.submit(report_request(values, report, linked, self._keeper))

        return await self._follow(start, wait)

    async def sweep(
        self,
        reports: Annotated[dict[str, str], Field(description="Bug reports: name to text.")] = _NONE,
        repository: Annotated[
            checked.Line, Field(description="Or a public GitHub repository, as OWNER/NAME.")
        ] = "",
        label: Annotated[checked.Line, Field(description="Only its open issues with this.")] = "",
        limit: Annotated[int, Field(ge=1, description="Only so many, the newest.")] = DEFAULT_LIMIT,
        options: Options = _NONE,
        id: Annotated[str, Field(description="Or the id of a sweep that is `running`.")] = "",
        wait: Wait = _WAIT_SECONDS,
    ) -> Sweep:
        """Find out which of many reports still fail, and which release fixed the others."""

        def start() -> Sweep:
            texts = [{"report": name, "body": text} for name, text in reports.items()]
            issues = {"repository": repository or None, "labels": [label] if label else []}
            asked = {"reports": texts, **issues, "limit": limit, "public": False}
            return self._backend.sweep(SweepRequest.model_validate(asked | _checked(options)))

        deadline = time.monotonic() + wait
        found = await (_in_thread(self._backend.get_sweep, id) if id else _in_thread(start))
        while found.running and time.monotonic() < deadline:
            await anyio.sleep(_POLL_SECONDS + len(found.rows) / 20)
            found = await _in_thread(self._backend.get_sweep, found.id)
        return found

    async def verify(
        self,
        job: Annotated[str, Field(description="The id of the job that found the bug.")],
        ref: Annotated[checked.Line, Field(description="A branch, a tag or a commit.")] = "",
        repo: Annotated[
            checked.Url | None, Field(description="An https:// address. Default: the package's.")
        ] = None,
        wheel: Annotated[
            str, Field(description="Or the name of a .whl file in the operator's --wheels folder.")
        ] = "",
        wait: Wait = _WAIT_SECONDS,
    ) -> JobAnswer:
        """Run a job's reproducer on a build with a fix. Only the verdict `pass` means fixed."""

        def start() -> Job:
            if bool(wheel) == bool(ref) or (wheel and repo):
                raise BadInput("Give either wheel, or ref with its repo.")
            path = self._wheel(wheel) if wheel else None
            return self._backend.verify(job, path, ref or None, repo)

        return await self._follow(start, wait)

    async def job(self, id: str, wait: Wait = _WAIT_SECONDS) -> JobAnswer:
        """A job's state and, once it has ended, its answer."""
        return await self._follow(lambda: self._backend.get(id), wait)

    async def cancel(self, id: str) -> JobAnswer:
        """Stop a job. Its finished runs are kept for later jobs."""
        return await self._follow(lambda: self._backend.cancel(id), 0)

    async def grid(
        self,
        package: checked.PackageName,
        words: Annotated[checked.Line, Field(description="In a title, answer or error.")] = "",
        affects: Annotated[
            checked.Line, Field(description="Only bugs that this release has.")
        ] = "",
        breaks: Annotated[checked.Line, Field(description="Only bugs that it brings in.")] = "",
        fixes: Annotated[checked.Line, Field(description="Only bugs that it fixes.")] = "",
        offset: Annotated[int, Field(ge=0, lt=2**31, description="To get the next 20.")] = 0,
    ) -> KnownBugs:
        """The compatibility grid: the bugs of a package that earlier jobs found, by release."""
        query = {"package": package, "q": words, "limit": _PAGE, "offset": offset}
        query |= {"affects": affects, "breaks": breaks, "fixes": fixes}
        return KnownBugs.model_validate(await _in_thread(self._backend.grid, query))

    async def _follow(self, first: Callable[[], Job], seconds: float) -> JobAnswer:
        deadline = time.monotonic() + seconds
        job = await _in_thread(first)
        while not job.state.is_final and time.monotonic() < deadline:
            await anyio.sleep(_POLL_SECONDS)
            job = await _in_thread(self._backend.get, job.id)
        return JobAnswer.of(job)

    def _wheel(self, name: str) -> Path:
        if not self._wheels:
            raise BadInput("The operator has given no folder with --wheels. Give a ref instead.")
        # Looked up and never joined, so that no name leads out of the folder.
        found = {path.name: path for path in self._wheels.glob("*.whl") if not path.is_symlink()}
        if name not in found:
            there = ", ".join(sorted(found)[:10]) or "none"
            raise BadInput(f"Give the bare name of a wheel in the --wheels folder. It has {there}.")
        return found[name]


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """A request has more fields than its options, and an agent may set none of those."""
    for name in options.keys() - _OPTIONS.keys():
        cure = "The operator sets it." if name in OPERATOR_SETTINGS else suggestion(name, _OPTIONS)
        raise BadInput(f"{name[:50]} is not an option. {cure}")
    return options


async def _in_thread(work: Callable[..., _T], *arguments: object) -> _T:
    """The SDK hides the message of any error but its own."""
    try:
        return await anyio.to_thread.run_sync(work, *arguments)
    except BisectrixError as error:
        raise ToolError(Addresses().without_credentials(str(error))) from None
