"""Lists the forms of one script that may show one symptom, the likeliest first."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from bisectrix.inputs.script.tests import runs_something
from bisectrix.judge.tracebacks import Frame
from bisectrix.knowledge.imports import shell_of
from bisectrix.model.reading import Quote, QuoteKind
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.code.statements import Statement, key_of, statements_of
from bisectrix.propose.code.transcripts import SessionEntry
from bisectrix.propose.facts.errors import Sureness
from bisectrix.propose.readings import scripts
from bisectrix.propose.readings.scripts import Variant
from bisectrix.propose.symptoms.quotes import Proposal, is_same_error
from bisectrix_runner.contract import Language


@dataclass(frozen=True)
class ScriptForSymptom:
    """Statements are named by their keys throughout."""

    reproducer: Reproducer
    proposal: Proposal
    echoed: frozenset[str]  # by any symptom, so that all of them can share one script
    package: str | None
    speaks_of_output: bool

    @cached_property
    def variants(self) -> list[Variant]:
        """Empty if the script lacks a statement that the symptom quotes."""
        script, quote = Variant(self.reproducer.script), self.proposal.quote
        if not self.proposal.statements <= {one.key for one in self._statements}:
            return []
        kind = quote and quote.kind
        if not self._statements or kind in (QuoteKind.SLOWDOWN, QuoteKind.MEMORY):
            return [script]
        script = scripts.past_errors(script, self._other_errors)
        if quote and kind is QuoteKind.ERROR:
            found = self._for_error(script)
        elif quote and (quote.actual or kind is QuoteKind.OUTPUT):
            found = self._for_output(script, quote)
        else:
            # A figure prints as its address, which says nothing.
            is_mute = self._is_silent and self.speaks_of_output and "plot" not in script.source
            return [scripts.with_values(script, self._values if is_mute else self._shown, ())]
        shell = shell_of(self.package)
        if shell and re.search(shell["when"], script.source):
            found.append(scripts.with_set_up(found[0], shell["names"]))
        return list(dict.fromkeys(found))

    @property
    def has_the_traceback(self) -> bool:
        """Whether the script has the statement at which a quoted traceback starts."""
        frame = self._first_frame
        return frame is not None and _squeezed(frame.source) in _squeezed(self.reproducer.script)

    @property
    def runs_something(self) -> bool:
        return runs_something(ast.Module([one.node for one in self._statements], []))

    def _for_error(self, script: Variant) -> list[Variant]:
        found = [script, scripts.as_in_a_notebook(script, self._values)]
        found.append(scripts.up_to(script, self._own_errors))
        frame = self._first_frame
        # An added `raise` would show the quoted error on any release.
        if frame and not self.has_the_traceback and not re.search(r"\braise\b", frame.source):
            repair = f"Added `{frame.source}` from the traceback."
            found.append(script.changed(f"{script.source}{frame.source}\n", repair))
        if self.proposal.error and self.proposal.error.sureness is Sureness.WARNING:
            found.append(scripts.with_warnings(script))
        return found

    def _for_output(self, script: Variant, quote: Quote) -> list[Variant]:
        """Nothing says whether a value was shown by repr, by print or by a shell's own printer."""
        if self.proposal.statements:
            keys = echoed = self._shown | self.echoed
        else:
            keys, echoed = self._values, set()
            keys = keys or ({self._statements[-1].key} if self._is_silent else set())
        prints_itself = not (self._is_silent or echoed or self._shown)
        found = [script] * prints_itself + [scripts.with_values(script, keys, echoed)]
        printer, is_ascii = shell_of(self.package).get("printer"), quote.actual.isascii()
        if printer and (not is_ascii or re.search(r"(?m)^ +\S", quote.actual)):
            form = "pprint({}, use_unicode=False)" if is_ascii else "pprint({})"
            pretty = scripts.with_values(script, keys, echoed, form)
            found.append(scripts.with_set_up(pretty, printer))
        return [*found, scripts.with_values(script, keys, echoed, "print({})")]

    @cached_property
    def _statements(self) -> tuple[Statement, ...]:
        is_python = self.reproducer.language is Language.PYTHON
        return statements_of(self.reproducer.script) if is_python else ()

    @property
    def _entries(self) -> list[SessionEntry]:
        return [entry for snippet in self.reproducer.snippets for entry in snippet.entries]

    @property
    def _is_silent(self) -> bool:
        return not re.search(r"print|\bassert|\braise\b", self.reproducer.script)

    @property
    def _first_frame(self) -> Frame | None:
        raised = self.proposal.error and self.proposal.error.raised
        frame = raised.frames[0] if raised and raised.frames else None
        return frame if frame and not frame.module else None

    @cached_property
    def _own_errors(self) -> set[str]:
        """The statements that the report shows to raise this symptom's error."""
        error, start = (
            self.proposal.error,
            self._first_frame and _squeezed(self._first_frame.source),
        )
        own = {e.key for e in self._entries if error and is_same_error(e.error, error.text)}
        return own | {one.key for one in self._statements if start and start in _squeezed(one.text)}

    @cached_property
    def _other_errors(self) -> set[str]:
        """Those that raise something else. The last one may be where an error is missing."""
        quote = self.proposal.quote
        others = {entry.key for entry in self._entries if entry.error and quote}
        if quote and quote.kind is QuoteKind.MISSING_ERROR:
            others.discard(self._statements[-1].key)
        return others - self._own_errors - self.proposal.statements

    @cached_property
    def _shown(self) -> set[str]:
        """Those whose output a session shows."""
        return {entry.key for entry in self._entries if entry.output} - self._other_errors

    @cached_property
    def _values(self) -> set[str]:
        """Also those that are there for their value: each block's last, and any that is no call."""
        lasts = {key_of(snippet.source) for snippet in self.reproducer.snippets}
        return self._shown | {
            one.key
            for one in self._statements
            if isinstance(one.node, ast.Expr)
            and not isinstance(one.node.value, ast.Constant)
            and (one.key in lasts or not isinstance(one.node.value, ast.Call))
        }


def _squeezed(code: str) -> str:
    return "".join(code.split())
