"""Rewrite the parts of docs/cli.md and docs/settings.md that come from the code."""

from pathlib import Path

import typer
from pydantic_core import PydanticUndefined

from bisectrix.cli import build_commands
from bisectrix.settings import PREFIX, Settings

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- From here on: scripts/write_references.py -->\n"


def all_commands(group=None, path="bisectrix"):
    for name, command in (group or typer.main.get_command(build_commands())).commands.items():
        yield f"{path} {name}", command
        if hasattr(command, "commands"):
            yield from all_commands(command, f"{path} {name}")


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |\n" for row in lines)


def option_row(option):
    value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
    return f"`{', '.join(option.opts)}{value}`", option.help or ""


def cli_reference():
    sections, of_bisect = [], []
    for path, command in all_commands():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        rows = [option_row(p) for p in command.params if p not in arguments]
        usage = " ".join([path, *(p.metavar or p.name.upper() for p in arguments)])
        text = f"\n## `{usage}`\n\n{command.help}\n"
        if len(set(rows) & set(of_bisect)) > len(of_bisect) / 2:
            lacking = ", ".join(
                f"`{row[0].strip('`').split()[0]}`" for row in of_bisect if row not in rows
            )
            text += f"\nIt has the options of `bisect`{f', except {lacking}' if lacking else ''}.\n"
            rows = [row for row in rows if row not in of_bisect]
        of_bisect = of_bisect or rows
        sections.append(text + ("\n" + table(["option", "meaning"], rows) if rows else ""))
    return "".join(sections)


def settings_reference():
    rows = []
    for name, field in Settings.model_fields.items():
        unset = field.default in (None, [], {}, PydanticUndefined)
        default = str(field.default).lower() if isinstance(field.default, bool) else field.default
        rows.append(
            [f"`{PREFIX}{name.upper()}`", "" if unset else f"`{default}`", field.description]
        )
    return "\n" + table(["variable", "default", "meaning"], rows)


def pages():
    for name, reference in (("cli.md", cli_reference), ("settings.md", settings_reference)):
        yield DOCS / name, (DOCS / name).read_text().partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
