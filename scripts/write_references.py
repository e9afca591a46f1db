"""Rewrite the parts of docs/cli.md and docs/settings.md that come from the code."""

from pathlib import Path

import typer
from pydantic_core import PydanticUndefined

from bisectrix.cli import build_commands
from bisectrix.settings import PREFIX, Settings

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- From here on: scripts/write_references.py -->\n"
SHARED = ("--index", "--sandbox", "--server", "--json")
JOB_OPTIONS = """\
These mean the same in REST, in the form, after `/bisect` and in a script's header, but only the
command line can name a path. REST and the header write `--slower-than` as `slower_than`, `--axis`
as `axes` and `--candidate` as `candidates`."""


def all_commands(group=None, path="bisectrix"):
    for name, command in (group or typer.main.get_command(build_commands())).commands.items():
        yield f"{path} {name}", command
        if hasattr(command, "commands"):
            yield from all_commands(command, f"{path} {name}")


def arguments_of(command):
    return [p for p in command.params if p.param_type_name == "argument"]


def option_lines(command):
    """Each option's line in the reference, by its flag."""
    lines = {}
    for option in command.params:
        if option not in arguments_of(command):
            value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
            lines[option.opts[0]] = f"- `{', '.join(option.opts)}{value}`: {option.help}\n"
    return lines


def listed(flags):
    return ", ".join(f"`{flag}`" for flag in flags)


def cli_reference():
    """Options that several commands share are described once."""
    commands = dict(all_commands())
    of_bisect = option_lines(commands["bisectrix bisect"])
    shared = {flag: of_bisect[flag] for flag in SHARED}
    of_job = option_lines(commands["bisectrix triage"])
    of_job = {flag: line for flag, line in of_job.items() if flag not in shared}
    text = "\n## Shared options\n\n" + "".join(shared.values())
    text += f"\n## Options of a job\n\n{JOB_OPTIONS}\n\n" + "".join(of_job.values())
    for path, command in commands.items():
        own = option_lines(command)
        usage = [path, *(p.metavar or p.name.upper() for p in arguments_of(command))]
        text += f"\n## `{' '.join(usage)}`\n\n{command.help}"
        known = [flag for flag, line in own.items() if shared.get(flag) == line]
        if "--expect" in own:
            lacking = listed(flag for flag in shared | of_job if flag not in own)
            text += f" It takes the options above{f', except {lacking}' if lacking else ''}."
            known += of_job
        elif known:
            text += f" It takes {listed(known)}."
        rest = "".join(line for flag, line in own.items() if flag not in known)
        text += f"\n\n{rest}" if rest else "\n"
    return text


def settings_reference():
    text = "\n"
    for name, field in Settings.model_fields.items():
        default = ",".join(field.default) if isinstance(field.default, list) else field.default
        default = str(default).lower() if isinstance(default, bool) else default
        shown = "" if default in (None, "", {}, PydanticUndefined) else f" (`{default}`)"
        text += f"- `{PREFIX}{name.upper()}`{shown}: {field.description}\n"
    return text


def pages():
    for name, reference in (("cli.md", cli_reference), ("settings.md", settings_reference)):
        yield DOCS / name, (DOCS / name).read_text().partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
