"""A request spelt out against the index and the runners, and the task of each of its cells."""

import base64
from dataclasses import dataclass
from functools import cached_property

from bisectrix.intake import read_script
from bisectrix.jobs.candidates import with_candidates
from bisectrix.jobs.parts import Parts
from bisectrix.jobs.platform import Platform, choose_platform
from bisectrix.model.cell import Cell
from bisectrix.model.errors import Unavailable
from bisectrix.model.plan import Plan, Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import parse_size
from bisectrix.model.space import Criteria
from bisectrix.settings import Settings
from bisectrix_runner.contract import Language, Limits, Needs, Task, content_key

# These change how runs are judged, shown or rationed, never what a cell is.
_NOT_IN_KEY = {
    *("expect", "title", "source_url", "callback_url", "stop_at", "max_runs", "max_seconds"),
}


@dataclass(frozen=True)
class Setup:
    settings: Settings
    request: JobRequest  # as read_script fills it in
    traits: Traits
    platform: Platform
    survey: Survey

    @classmethod
    def of(cls, parts: Parts, request: JobRequest) -> "Setup":
        request, traits = read_script(request)
        platform = choose_platform(request, parts.pool.runners())
        try:
            survey = parts.catalog.survey(request, traits, platform.runners)
            survey = with_candidates(parts, request, traits, platform.runners, survey)
        except Unavailable:
            if not platform.unfit:
                raise
            # No index is needed to say that no runner fits.
            package = request.package or parts.catalog.suggest_package(traits)
            survey = Survey(package, (), None, (Cell.of({}),))
        return cls(parts.settings, request, traits, platform, survey)

    @property
    def key(self) -> str:
        """Equal for jobs whose cells mean the same."""
        options = self.request.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_KEY)
        return content_key(options, self.platform.sandbox, self.platform.default_base)

    @property
    def criteria(self) -> Criteria:
        request = self.request
        error = request.reported.error if request.reported else None
        return Criteria(self.language, request.expect, request.slower_than, error)

    @property
    def language(self) -> Language:
        return self.request.language or Language.PYTHON

    @property
    def slots(self) -> int:
        """How many of its runs can be under way at once."""
        if self.request.slower_than:
            return 1
        if gpus := self.request.gpus:
            return max(1, sum(min(r.slots, len(r.gpus) // gpus) for r in self.platform.runners))
        return self.platform.slots

    def task(self, plan: Plan, group: str) -> Task:
        request, settings = self.request, self.settings
        timed = bool(request.slower_than)
        return Task(
            script=request.script,
            language=self.language,
            lock=plan.lock,
            needs=Needs(
                sandbox=self.platform.sandbox,
                gpus=request.gpus or int(bool(plan.gpu_kind)),
                gpu_kind=plan.gpu_kind,
                min_driver=plan.min_driver,
                runner=self._timing_runner(plan) if timed else None,
                alone=timed,
            ),
            base=plan.base,
            files=self._files,
            variables=plan.variables,
            limits=Limits(
                seconds=request.timeout or settings.timeout,
                memory=parse_size(request.memory or settings.memory),
                processes=settings.run_processes,
                disk=settings.run_disk,
                output=settings.run_output,
            ),
            default_base=self.platform.default_base,
            imports=self.traits.imports,
            group=group,
        )

    def _timing_runner(self, plan: Plan) -> str:
        runners = self.platform.runners
        with_gpu = [one for one in runners if any(gpu.name == plan.gpu_kind for gpu in one.gpus)]
        return min(one.name for one in with_gpu or runners)

    @cached_property
    def _files(self) -> dict[str, bytes]:
        files = {path: text.encode() for path, text in self.request.files.items()}
        return files | {path: base64.b64decode(x) for path, x in self.request.binary_files.items()}
