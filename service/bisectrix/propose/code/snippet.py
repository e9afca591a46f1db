"""One piece of a report's code, as it is repaired step by step."""

import ast
from dataclasses import dataclass, field
from functools import cached_property

from bisectrix.inputs.script.names import Names, names_of
from bisectrix.inputs.script.syntax import parsable_lines, tree_of
from bisectrix.propose.code.roles import Role
from bisectrix.propose.split.blocks import Block
from bisectrix_runner.contract import Language


@dataclass(frozen=True)
class SessionEntry:
    key: str  # of its statement
    output: str
    error: str  # the line that names it, if the output is an exception
    comment: str  # above the code and after it


@dataclass(eq=False)
class Snippet:
    block: Block
    source: str
    repairs: list[str] = field(default_factory=list)
    language: Language = Language.PYTHON
    name: str | None = None
    role: Role = Role.CANDIDATE
    alternatives: list[str] = field(default_factory=list)  # other plausible repairs
    entries: list[SessionEntry] = field(default_factory=list)  # if it was a session
    is_inline: bool = False  # it was gathered from sentences
    is_attached: bool = False  # it came as a file, and is the reproducer

    def repair(self, source: str, *repairs: str) -> None:
        if source != self.source:
            self.source = source
            self.repairs += repairs

    @cached_property
    def tree(self) -> ast.Module | None:
        """Not to be asked for until the repairs are done."""
        return tree_of(self.source) if self.language is Language.PYTHON else None

    @cached_property
    def names(self) -> Names:
        is_python = self.language is Language.PYTHON
        return names_of(self.tree or parsable_lines(self.source)) if is_python else Names()
