"""How a request is written on a command line, for those that read one and those that print one."""

import csv
import re

from bisectrix.model.cell import ENV_PREFIX
from bisectrix.model.errors import BadInput

# The options that mean nothing in each mode, and that its command therefore lacks.
IDLE_OPTIONS = {
    "bisect": ("repeats",),
    "grid": ("good", "bad", "over", "nightlies", "candidates", "stop_at", "slower_than"),
}


def split_values(axis: str, text: str) -> list[str]:
    """A variable's value that holds a comma is in double quotes, as in CSV: 0,"0,1"."""
    if '"' not in text or not _is_variable(axis):
        return text.split(",")
    try:
        return next(csv.reader([text]))
    except csv.Error:
        raise BadInput(f'The values of {axis} cannot be read. Write 0,"0,1".', "axes") from None


def join_values(axis: str, values: list[str]) -> str:
    def quoted(value: str) -> str:
        return '"' + value.replace('"', '""') + '"' if re.search('[,"\r\n]', value) else value

    needs_quotes = _is_variable(axis) and re.search('[,"]', "".join(values))
    return ",".join(map(quoted, values) if needs_quotes else values)


def _is_variable(axis: str) -> bool:
    return axis.strip().lower().startswith(ENV_PREFIX)
