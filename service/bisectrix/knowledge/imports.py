"""Looks up the import that a snippet left out, such as `import numpy as np` for `np`."""

import re
import sys

from bisectrix.knowledge.tables import table


def usual_import(name: str, report: str, has_attribute: bool) -> str | None:
    """`has_attribute` says that the snippet uses the name as a module is used: `name.x`."""
    imports = table("imports")
    for row in imports["in_context"]:
        if row["name"] == name and re.search(row["when"], report):
            return str(row["statement"])
    if (module := _module_with(name)) == "typing" and re.search(rf"\b{name}\(", report):
        return "from typing import TypeVar" if name == "TypeVar" else None  # types are not called
    if module:
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names or package in report.lower():
            return f"from {module} import {name}"
    if has_attribute and name in imports["aliases"]:
        return f"import {imports['aliases'][name]} as {name}"
    is_module = name in imports["modules"] or name in table("names")["famous"]
    return f"import {name}" if has_attribute and is_module else None


def set_up_for(source: str) -> dict[str, str] | None:
    rows = table("imports")["set_up"]
    needed = (row for row in rows if re.search(row["when"], source))
    return next((row for row in needed if not re.search(row["unless"], source)), None)


def has_usual_import(name: str) -> bool:
    """Whether the tables define the name, in one report or another."""
    in_context = any(row["name"] == name for row in table("imports")["in_context"])
    is_listed = in_context or name in table("imports")["notebook"] or _module_with(name)
    return bool(is_listed or usual_import(name, "", has_attribute=True))


def _module_with(name: str) -> str | None:
    members = table("imports")["members"]
    return next((module for module in members if name in members[module]), None)
