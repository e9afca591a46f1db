"""The commands that take scripts and bug reports, and run jobs."""

import sys
from pathlib import Path
from typing import Annotated, Any

from bisectrix.cli.options import Command, Files, Index, Json, Sandbox, Server, argument, flag
from bisectrix.cli.shared import STDIN, Exit, finish, open_app, repository, say
from bisectrix.model.errors import BadInput, BisectrixError

_SCRIPT = (
    "A .py, .cu or .sh file, a notebook, a file of tests, a folder, a .zip or .tar.gz, "
    "or - for standard input."
)
_REPORT = (
    "A bug report's text, a notebook, a folder or archive, - for standard input, or a GitHub "
    "issue's URL."
)
_REPORTS = "Reports as `triage` takes them, a folder of .md files, or OWNER/REPO on GitHub."
_NAMES = "Reproducers by name, or by what they need: small, torch, gpu or all. Default: small."
_EXTRACTED = ("language", "package", "good", "bad", "python", "cuda", "gpus", "error")


def _script_command(mode: str, help: str) -> Command:
    def run(
        script: Annotated[str, argument("SCRIPT", _SCRIPT)],
        files: Files = None,
        index: Index = None,
        sandbox: Sandbox = None,
        server: Server = None,
        as_json: Json = False,
        **options: Any,
    ) -> None:
        from bisectrix.cli import follow, inputs, result

        path, options["mode"] = None if script == STDIN else script, mode
        with open_app(server, index=index, sandbox=sandbox) as app:
            request = inputs.request_of_script(script, files or [], options, app.keeper)
            job = follow.run(app, request, path and Path(path).resolve().name, as_json=as_json)
        flags = [("--file", file) for file in files or () if path]
        where = [("--index", index), ("--sandbox", sandbox), ("--server", server)]
        words = [str(word) for pair in [*flags, *where] if pair[1] for word in pair]
        result.show(job, as_json, path, words)
        finish(result.has_answer(job))

    run.__name__, run.__doc__ = mode, help
    return run


bisect = _script_command(
    "bisect", "Find the release, the function and the commit from which SCRIPT fails, and the fix."
)
grid = _script_command("grid", "Run SCRIPT in every cell of the given axes.")


def triage(
    report: Annotated[str, argument("REPORT", _REPORT)],
    index: Index = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
    files: Files = None,
    server: Server = None,
    **options: Any,
) -> None:
    """Find the reproducer in a bug report, bisect it, and print the comment."""
    from bisectrix.cli import follow, inputs, result
    from bisectrix.report.markdown import markdown

    with open_app(server, index=index, sandbox=sandbox) as app:
        request = inputs.request_of_report(app, files or [], report, options)
        job = follow.run(app, request, as_json=as_json)
    print(job.model_dump_json(indent=2) if as_json else markdown(job).rstrip())
    # The comment is for the thread, so what only the operator can act on goes to stderr.
    if not as_json and (advice := job.finding.advice if job.finding else job.error):
        say(advice, err=True)
    if not (as_json or server):
        say(f"For its runs and logs: bisectrix show {job.id}", err=True)
    finish(result.has_answer(job))


def sweep(
    reports: Annotated[list[str], argument("REPORT...", _REPORTS)],
    labels: Annotated[
        list[str] | None, flag("--label NAME", "Only open issues with this label. Repeatable.")
    ] = None,
    limit: Annotated[
        int | None, flag("--limit N", "At most so many. Default: a repository's newest 100.", min=1)
    ] = None,
    as_csv: Annotated[bool, flag("--csv", "Print the table as CSV.")] = False,
    markdown: Annotated[
        bool, flag("--markdown", "Print it as Markdown, even on a terminal.")
    ] = False,
    index: Index = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
    files: Files = None,
    server: Server = None,
    **options: Any,
) -> None:
    """Find out which of many bug reports still fail, and print one table. Nothing is posted."""
    from bisectrix.cli import sweeps

    if as_csv + markdown + as_json > 1:
        raise BadInput("Give only one of --csv, --markdown and --json.")
    with open_app(server, index=index, sandbox=sandbox) as app:
        backlog = sweeps.backlog_of(app, reports, labels or [], limit, files or [], options)
        found, is_whole = sweeps.run(app, backlog)
    sweeps.show(found, as_json=as_json, as_csv=as_csv, as_markdown=markdown)
    if not is_whole:
        say("Stopped. The same command goes on from here.", err=True)
        sys.exit(Exit.INTERRUPTED)
    finish(sweeps.has_answer(found))


def verify(
    job_id: Annotated[str, argument("JOB", "The job that found the bug.")],
    wheel: Annotated[Path | None, flag("--wheel FILE", "A wheel of your own.")] = None,
    ref: Annotated[str | None, flag("--ref REF", "Or a branch, a tag or a commit.")] = None,
    repo: Annotated[
        str | None, flag("--repo PATH|URL", "The repository of --ref. Default: the job's.")
    ] = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Run a job's reproducer on a build of your own. The exit code is 0 only if it passes."""
    from bisectrix.cli import follow, result

    if bool(wheel) == bool(ref) or (wheel and repo):
        raise BadInput("Give either --wheel FILE, or --ref REF with its --repo.")
    if wheel and not wheel.is_file():
        raise BadInput(f"There is no file {wheel}. Give the path of a .whl file.")
    with open_app(server, index=index, sandbox=sandbox) as app:
        build = job_id.strip(), wheel, ref, repository(repo, server) if repo else None
        if app.client:
            job = follow.on_server(app.client, app.client.verify(*build), as_json)
        else:
            job = follow.run(app, app.jobs.verification(*build), as_json=as_json)
    result.show(job, as_json)
    finish(result.has_answer(job))


def extract(
    report: Annotated[
        str, argument("REPORT", "A bug report's text, a notebook, or - for standard input.")
    ],
    as_json: Json = False,
) -> None:
    """Show what a bug report holds. Nothing is run."""
    from bisectrix import propose
    from bisectrix.cli.inputs import read_report
    from bisectrix.report.words import plain, quote_in_words

    found = propose.extract(read_report(report))
    if as_json:
        print(found.model_dump_json(indent=2))
        return
    lines = [(name, getattr(found, name)) for name in _EXTRACTED]
    lines += [("env", f"{name}={value}") for name, value in found.env.items()]
    lines += [("with", requirement) for requirement in found.requirements]
    lines += [("repaired", repair) for repair in found.repairs]
    quotes = dict.fromkeys(reading.quote for reading in found.readings if reading.quote)
    lines += [("symptom", quote_in_words(quote)) for quote in quotes]
    lines.append(("runnable", "yes" if found.runnable else f"no. {found.why_not}"))
    lines.append(("question", found.question))
    say("\n".join(f"{name:9} {value}" for name, value in lines if value is not None))
    if found.script:
        print("\n" + plain(found.script), end="")


def fill_grid(
    which: Annotated[list[str] | None, argument("[NAME]...", _NAMES)] = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
) -> None:
    """Fill the compatibility grid by bisecting the bundled reproducers. A repeat is quick."""
    from bisectrix.bundled import examples_named
    from bisectrix.cli import follow
    from bisectrix.inputs.options import parse_request
    from bisectrix.report.words import headline

    examples, found = examples_named(which or ["small"]), 0
    with open_app(server, index=index, sandbox=sandbox) as app:
        for example in examples:
            request = parse_request(example.options | {"mode": "bisect", "stop_at": "release"})
            try:
                job = follow.run(app, request)
            except BisectrixError as error:  # one that cannot be run does not stop the others
                say(f"{example.name}: {error}", err=True)
                continue
            say(f"{example.name}: {headline(job)}")
            if job.finding and job.finding.kind not in ("inconclusive", "not_reproduced"):
                found += 1
    print(f"{found} of {len(examples)} found their bug. The service shows them at /grid.")
    finish(found == len(examples))
