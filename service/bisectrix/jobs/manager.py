"""All that the CLI, the pages and the bots do with jobs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path

from bisectrix.catalog.catalog import Catalog
from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.jobs.queue.admission import Admission, Admitted
from bisectrix.jobs.queue.claims import claim_job, end_abandoned
from bisectrix.jobs.queue.scheduler import Scheduler
from bisectrix.jobs.queue.worker import JobWorker
from bisectrix.jobs.setup.services import Services
from bisectrix.jobs.setup.verification import verification_request
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import State
from bisectrix.model.request import JobRequest
from bisectrix.redaction.stand_ins import without_secrets
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.jobs import Sender
from bisectrix.store.releases import index_key
from bisectrix_runner.pools.pool import Pool

_DEFINE_THE_BUG = {"expect", "slower_than", "more_memory_than", "script", "reported"}


class Jobs:
    """Safe to call from any thread. Read jobs and their cells from `store`."""

    def __init__(
        self, settings: Settings, database: Database, catalog: Catalog, pool: Pool
    ) -> None:
        self._services = services = Services(settings, database, catalog, pool)
        self._settings = settings
        self.store, self.files = services.jobs, services.files
        self.keeper = Keeper(self.files.add, settings.max_files_size)
        self._admission = Admission(services)
        self._scheduler = Scheduler(services)
        self.survey, self.serving = self._admission.survey, self._scheduler.running

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """It gets a job's id after each change made by this process, and must return at once."""
        self._services.listeners.append(listener)

    def check(self, request: JobRequest, name: str | None = None) -> Admitted:
        """What the service would make of a request. Nothing is stored."""
        if request.own_repo:
            raise BadInput("own_repo is for the command line. Give an address as repo.", "own_repo")
        return self._admission.admit(request, served=True, name=name)

    def submit(self, request: JobRequest, sender: Sender) -> str:
        """Queue a job for the service, durably, and give its id."""
        if request.verify:
            raise BadInput("verify cannot be set. Use the route /jobs/{id}/verify.", "verify")
        return self._submit(request, sender)

    def verify_ref(
        self, job_id: str, ref: str, repo: str | None, sender: Sender, *, public: bool = False
    ) -> str:
        """Queue a job that runs another's reproducer on a ref of the package's repository.

        It is public only if the ref is `public` and the other job is too.
        """
        request = verification_request(self._services, job_id, None, ref, is_upload=False)
        changes = {"repo": repo or request.repo, "public": public and request.public}
        return self._submit(request.model_copy(update=changes), sender)

    def verify_upload(self, job_id: str, wheel: Path, sender: Sender) -> str:
        """The same on a wheel in `files.incoming`, which the new job takes over."""
        request = verification_request(self._services, job_id, wheel, None, is_upload=True)
        request = request.model_copy(update={"public": False})
        return self._submit(request, sender, lambda new: wheel.rename(self.files.wheel_of(new)))

    def verification(
        self, job_id: str, wheel: Path | None, ref: str | None, own_repo: str | None
    ) -> JobRequest:
        """The request of such a job, for `running`."""
        request = verification_request(self._services, job_id, wheel, ref, is_upload=False)
        own_repo = own_repo or self.store.get(job_id).request.own_repo
        return request.model_copy(update={"own_repo": own_repo, "public": False})

    @contextmanager
    def running(
        self, request: JobRequest, name: str | None = None, *, is_owners: bool = True
    ) -> Iterator[JobWorker]:
        """Run a job in this process. Leaving before it has ended cancels it.

        An agent's job is not the owner's: it has the service's limits, and no hub token.
        """
        admitted = self._admission.admit(request, served=not is_owners, name=name)
        home = self._settings.home
        end_abandoned(home, self.store)
        self.files.sweep(self._settings.keep_files_days)
        with ExitStack() as claim:
            job_id = self._add(
                request, admitted, on_id=lambda new: claim.enter_context(claim_job(home, new))
            )
            worker = JobWorker(self._services, job_id, waits_out_outages=False, is_owners=is_owners)
            worker.start()
            try:
                yield worker
            finally:
                worker.stop()
                worker.join()
                self.store.finish(job_id, State.CANCELLED)

    def cancel(self, job_id: str) -> None:
        """A job that has ended stays as it is."""
        self.store.state_and_revision(job_id)
        if self.store.finish(job_id, State.CANCELLED):
            self._scheduler.stop_job(job_id)
            self._services.announce_change(job_id)

    def delete(self, job_id: str) -> None:
        with self.files.deleting(job_id):
            self.store.delete(job_id)
        self._scheduler.stop_job(job_id)
        self._services.announce_change(job_id)

    def set_public(self, job_id: str, public: bool) -> None:
        self.store.set_public(job_id, public)
        self._services.announce_change(job_id)

    def overrule(self, job_id: str, number: int, overrule: Overrule | None) -> None:
        """Judge an ended job again with a cell's verdict set by a person, or with that undone."""
        if overrule and overrule.verdict not in (Verdict.PASS, Verdict.FAIL, Verdict.OTHER):
            raise BadInput("A verdict can be overruled to pass, fail or other.", "verdict")
        self._check_can_run_again(job_id, self.store.get(job_id).request)
        self.store.overrule(job_id, number, without_secrets(overrule))
        self._services.announce_change(job_id)

    def revise(self, job_id: str, changes: Mapping[str, object], why: str | None) -> None:
        """Run an ended job again, with these options changed (None removes one).

        Stored runs are judged anew, and releases that have appeared since are run.
        `why` joins the job's notes.
        """
        options = self.store.as_stored(job_id).request.model_dump(exclude_defaults=True)
        changes, why = without_secrets((dict(changes), why), by_name=False)
        request = parse_request({**options, **changes})
        if "expect" in changes and not request.expect and merge_header(request).expect:
            raise BadInput(
                "The script's header sets expect, so it cannot be removed. Give another, or run "
                "the script again without that line.",
                "expect",
            )
        self._check_can_run_again(job_id, request)
        self.store.revise(job_id, request, why, keep_symptom=not changes.keys() & _DEFINE_THE_BUG)
        self._services.announce_change(job_id)

    def _submit(
        self, request: JobRequest, sender: Sender, on_id: Callable[[str], object] | None = None
    ) -> str:
        job_id = self._add(request, self.check(request, sender.script_name), sender, on_id)
        self._services.announce_change(job_id)
        return job_id

    def _add(
        self,
        given: JobRequest,
        admitted: Admitted,
        sender: Sender | None = None,
        on_id: Callable[[str], object] | None = None,
    ) -> str:
        settings, changed = self._settings, admitted.changed_attachments
        replaced = {name: self.files.add(BytesIO(x)) for name, x in changed.items()}
        attachments = admitted.request.attachments | replaced
        if sender:
            self.files.charge(sender.owner, attachments.values(), settings.files_quota)
        job_id = self.store.add(
            admitted.request.model_copy(update={"attachments": attachments}),
            admitted.title,
            admitted.package,
            sender,
            settings.max_queued,
            on_id,
            warnings=admitted.warnings,
            revisions=admitted.notes,
            callback_url=given.callback_url,
        )
        uploads = sender.uploads if sender else ()
        if sender:
            self.files.used_for(job_id, sender.owner, [*uploads, *attachments.values()])
        if admitted.had_secrets:  # the files as they came may hold them
            self.files.release([*given.attachments.values(), *uploads])
        return job_id

    def _check_can_run_again(self, job_id: str, request: JobRequest) -> None:
        watch = self._services.releases.get(job_id)
        # A name on another index may be another package, whose runs would replace the job's.
        if watch and watch.index_key != index_key(self._settings):
            raise Conflict(
                f"Job {job_id} used another package index than this service does, so it cannot be "
                "judged again here. Run it again as a new job, or serve with its index."
            )
        self.files.paths(request.attachments)
