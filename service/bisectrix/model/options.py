"""The options of `JobRequest` as text: how a flag or a form field is read, and how it is written.

The command line, `/bisect` and the form all give an option as a list of texts, one for each time
that its flag is given or for each line of its field. Types and limits are left to `JobRequest`.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import EnumType
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from bisectrix.model.cell import ENV_PREFIX
from bisectrix.model.errors import BadInput
from bisectrix.model.request import Door, JobRequest, OptionUse


@dataclass(frozen=True)
class Option:
    name: str  # in REST, a script's header and the form
    field: FieldInfo
    use: OptionUse

    @property
    def flag(self) -> str:
        return self.use.flag or "--" + self.name.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        """Whether its flag takes no value."""
        return self.field.annotation in (bool, bool | None)

    @property
    def is_repeatable(self) -> bool:
        return isinstance(self.field.default, list | dict)

    @property
    def choices(self) -> list[str]:
        """The values that it allows, if its type lists them."""
        kinds: list[Any] = [self.field.annotation, *get_args(self.field.annotation)]
        listed = (k for k in kinds if get_origin(k) is Literal or isinstance(k, EnumType))
        return [str(value) for kind in listed for value in get_args(kind) or kind]

    def read(self, texts: Sequence[str]) -> object:
        """The value for a request. Of a flag that is not repeatable, the last use counts."""
        if not isinstance(self.field.default, dict):
            return list(texts) if self.is_repeatable else texts[-1]
        if self.name != "axes":
            return dict(self._pairs(texts))
        axes: dict[str, list[str]] = {}
        for axis, values in self._pairs(texts):
            axes.setdefault(axis, []).extend(split_values(axis, values))
        return axes

    def write(self, value: Any) -> list[str]:
        """The texts that `read` turns back into this value."""
        if self.name == "axes":
            value = {axis: join_values(axis, values) for axis, values in value.items()}
        if isinstance(value, dict):
            return [f"{name}={text}" for name, text in value.items()]
        if isinstance(value, float):
            return [str(value).removesuffix(".0")]
        return [str(item) for item in (value if self.is_repeatable else [value])]

    def _pairs(self, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
        for text in texts:
            name, equals, value = text.partition("=")
            if not equals or not name or name[-1] in "<>!~":  # as in torch>=2
                advice = f"Write each as {self.use.metavar}, not {text[:80]!r}."
                raise BadInput(f"{self.name}: {advice}", self.name)
            yield name, value


OPTIONS = {
    field.alias or name: Option(field.alias or name, field, use)
    for name, field in JobRequest.model_fields.items()
    for use in field.metadata
    if isinstance(use, OptionUse)
}
# The options that mean nothing in each mode, and that its command therefore lacks.
IDLE_OPTIONS = {
    mode: tuple(name for name, option in OPTIONS.items() if option.use.mode not in (None, mode))
    for mode in ("bisect", "grid")
}


def options_of(door: Door) -> list[Option]:
    return [option for option in OPTIONS.values() if door in option.use.doors]


def split_values(axis: str, text: str) -> list[str]:
    """An axis's values. A variable's value with a comma is in double quotes, as in CSV: 0,"0,1"."""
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
