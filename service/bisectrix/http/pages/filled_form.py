"""Works out the request that the form for a new job means, and the mistakes in it.

The text in the box and the files are read anew each time, and fill in the other fields. Of those
fields only what a person changed is kept, so nothing that was read from an earlier text can run.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

from bisectrix.http.drafts import Draft
from bisectrix.http.pages import corrections, job_form
from bisectrix.http.pages.corrections import SYMPTOM_FIELDS
from bisectrix.http.pages.messages import message_of
from bisectrix.http.service import Service
from bisectrix.inputs import bundle, notebooks
from bisectrix.inputs.beside import with_files
from bisectrix.inputs.linked import with_linked_files
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requests import scratch_folder, script_request, unpacked
from bisectrix.inputs.script.languages import is_script
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.patched import readings_of
from bisectrix.model.request import JobRequest
from bisectrix.propose.attached import report_request
from bisectrix.redaction.requests import redact

_Result = TypeVar("_Result")
WHOLE_FORM = ""  # in place of a field's name
KEEP = "keep:"  # before the name of each file of the earlier job
_LISTS = {option.name for option in job_form.OPTIONS if option.is_repeatable}
_OWN_FIELDS = ("script", "kind", "from")  # nothing is ever filled into these
_FIELDS = {*_OWN_FIELDS, *SYMPTOM_FIELDS, "files", *(option.name for option in job_form.OPTIONS)}


class FilledForm:
    """`earlier` is the request of a job that is run again."""

    def __init__(self, service: Service, draft: Draft, earlier: JobRequest | None = None) -> None:
        self._service, self.draft, self._earlier = service, draft, earlier
        self.text, self.errors = draft.fields.get("script", ""), dict(draft.errors)
        self.found: JobRequest | None = None  # what was read, with stand-ins for its secrets
        self.filled_in: dict[str, str] = {}
        self.script_name: str | None = None  # of the attached file that is the script
        self.dropped: dict[str, str] = {}  # corrections to code that the text no longer has
        self._wrong: set[str] = set()
        # What a person typed, and the lines that they took out of what was filled in.
        self.typed, self._removed = {}, {}
        for name in {*draft.fields, *draft.filled_in} - {*_OWN_FIELDS, "once"}:
            new, old = draft.fields.get(name, ""), draft.filled_in.get(name, "")
            if name in _LISTS:
                new, old = _without(new, old), _without(old, new)
            if new != old and new.strip():
                self.typed[name] = new
            if new != old and (name in _LISTS or not new.strip()):
                self._removed[name] = old

    @property
    def is_empty(self) -> bool:
        is_report_again = self._earlier and self._earlier.reported
        return not (self.text.strip() or self.draft.files or is_report_again)

    @property
    def fields(self) -> dict[str, str]:
        """What each field shows."""
        own = {name: self.draft.fields.get(name, "") for name in _OWN_FIELDS}
        return self._edited(self.filled_in, self.typed) | own

    def attempt(self, work: Callable[[JobRequest], _Result]) -> _Result | None:
        """Checks stop at their first error, so each wrong field is left out and the rest tried
        again. `work` finds those mistakes in `errors`, and its result counts only without any.
        """
        while True:
            try:
                result = work(self._request())
            except BisectrixError as error:
                name = self._field_of(error)
                is_new = name in self.typed and name not in self._wrong
                # An error at another field may only follow from having left one out.
                if is_new or not self._wrong or name == "script":
                    self.errors.setdefault(name, message_of(error))
                if is_new:
                    self._wrong.add(name)
                    continue
                result = None
            if not self.found:  # the fields stay as they were sent
                self.filled_in = self.draft.filled_in
            return None if self.errors else result

    def _request(self) -> JobRequest:
        typed = {name: text for name, text in self.typed.items() if name not in self._wrong}
        options = job_form.options_in(typed)
        parse_request(options | {"script": "-"})
        request = self._read(options)
        attached = self._service.jobs.files.paths(request.attachments)
        self.found = redact(request, attached).request
        code = corrections.code_fields(self.found) if self._has_found_the_script() else {}
        symptom = corrections.symptom_fields(self.found)
        self._drop_old_corrections(code)
        typed = {name: text for name, text in typed.items() if name in self.typed}
        kept = {KEEP + name: "True" for name in self._earlier_files()}
        self.filled_in = code | symptom | kept
        request = corrections.with_code(request, typed)
        read = job_form.fields_of(request)
        for name, text in job_form.fields_of(corrections.with_code(self.found, typed)).items():
            self.filled_in[name] = _without(text, self.typed.get(name, ""))
        if {*typed, *self._removed} & {*SYMPTOM_FIELDS}:
            stated = {} if symptom.get("symptom") == corrections.NO_SYMPTOM else symptom
            request = corrections.with_symptom(request, self._edited(stated, typed))
        return job_form.request_of(request, self._edited(read, typed), self._service.jobs.survey)

    def _edited(self, read: Mapping[str, str], typed: Mapping[str, str]) -> dict[str, str]:
        fields = {
            name: text if name.startswith("code-") else _without(text, self._removed.get(name, ""))
            for name, text in read.items()
        }
        for name, text in typed.items():
            others = _without(fields.get(name, ""), text) if name in _LISTS else ""
            fields[name] = f"{others}\n{text}" if others else text
        return fields

    def _read(self, options: Mapping[str, object]) -> JobRequest:
        jobs, text, earlier = self._service.jobs, self.text, self._earlier
        files, kind = jobs.files.paths(self.draft.files), self.draft.fields.get("kind")
        if self.is_empty:
            raise BadInput("Paste a bug report or a script, or attach a file.", "script")
        if earlier:
            removed = {name for name in earlier.file_names if KEEP + name in self._removed}
            earlier = earlier.without_files(removed)
        is_report_again = earlier and earlier.reported and not text.strip()
        is_report = kind == "report" or (not kind and text.strip() and not _is_code(text))
        if is_report and not is_report_again:
            self._earlier = None
            with with_linked_files(text, files, self._service.settings) as files:
                return report_request(options, text, files, jobs.keeper)
        script = earlier.script if earlier and is_report_again else text if text.strip() else None
        with scratch_folder() as scratch:
            files = self._unpacked(files, script or "", scratch)
            if earlier and is_report_again:
                return with_files(earlier, files, jobs.keeper)
            given = (
                earlier.model_dump(exclude_defaults=True, exclude={"reported"}) if earlier else {}
            )
            return script_request(given | {"script": script}, None, files, jobs.keeper)

    def _unpacked(self, files: Mapping[str, Path], script: str, scratch: Path) -> dict[str, Path]:
        """An archive that the script opens by itself is data, and stays packed."""
        named = {name: path for name, path in files.items() if name in script}
        others = {name: path for name, path in files.items() if name not in named}
        try:
            found = unpacked(others, scratch, self._service.jobs.keeper) | named
        except BadInput as error:
            raise BadInput(str(error), "files") from None
        name = None
        with suppress(BadInput):  # there is none, or `script_request` says what is wrong
            name = bundle.script_among(found, "")
        words = set(re.findall(r"[\w-]+", script))
        if script and name and not words & {*PurePosixPath(name).with_suffix("").parts, "pytest"}:
            raise BadInput(
                f"There are two scripts: the one in this form, and {name}, which it does not use. "
                "Empty the box, or leave out the file.",
                "files",
            )
        self.script_name = None if script else name
        return found

    def _has_found_the_script(self) -> bool:
        """Otherwise the script is the text in the box, and is corrected there."""
        is_report = bool(self.found and self.found.reported)
        return is_report or not self.text.strip() or notebooks.is_notebook(self.text)

    def _earlier_files(self) -> list[str]:
        """Those that can be left out. The files that a report spells out belong to its scripts."""
        if not self._earlier:
            return []
        spelled_out = {path for reading in readings_of(self._earlier) for path in reading.files}
        return [name for name in self._earlier.file_names if name not in spelled_out]

    def _drop_old_corrections(self, code: Mapping[str, str]) -> None:
        """A correction holds only as long as the code that it was made to."""
        for name in list(self.typed):
            made_to = "code-0" if name in SYMPTOM_FIELDS else name
            before = self.draft.filled_in.get(made_to, code.get(made_to))
            if made_to.startswith("code-") and (made_to not in code or before != code[made_to]):
                self.dropped[name] = self.typed.pop(name)

    def _field_of(self, error: BisectrixError) -> str:
        name = (error.field if isinstance(error, BadInput) else None) or WHOLE_FORM
        if name == "axes":  # it belongs to the field in which that axis was typed
            words, more = str(error).lower().split(), self.typed.get("axes", "")
            lists = job_form.lists_in(self.typed)
            named = [one for one in lists if one in words]
            is_about_range = "range" in lists and "release" in words
            if is_about_range and not any(f"{word}=" in more for word in words):
                named.append("range")
            return next(iter(named or ([] if more else lists)), name)
        if name == "script" and self.found and self._has_found_the_script():
            return next((one for one in self.typed if re.fullmatch(r"code-\d+", one)), "code-0")
        name = {"body": "script", "binary_files": "files", "attachments": "files"}.get(name, name)
        return name if name in _FIELDS or name in self.filled_in else WHOLE_FORM


def _is_code(text: str) -> bool:
    return notebooks.is_notebook(text) or is_script(text)


def _without(text: str, lines: str) -> str:
    unwanted = set(lines.split("\n"))
    return "\n".join(line for line in text.split("\n") if line not in unwanted) if lines else text
