"""Gives a job's cells their models and data sets, each pinned to one commit for the whole job."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from bisectrix.hub.layout import layout
from bisectrix.hub.selection import (
    Wanted,
    needed_files,
    needs_safetensors,
    reads_safetensors,
    wanted_repositories,
)
from bisectrix.inputs.script.header import merge_header
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.jobs.setup.job_setup import JobSetup
from bisectrix.model.errors import BadInput
from bisectrix.model.hub import HubFile, HubSnapshot, Part
from bisectrix.model.job import Job
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import format_size
from bisectrix_runner.contract import Lock, Mount, MountedFile, MountPoint, Progress, Stage

if TYPE_CHECKING:
    from bisectrix.hub.client import HubClient, Listing

_MOST_FILES = 1000


class HubMounts:
    """Its methods raise BadInput for what the hub refuses, or what is too large."""

    def __init__(self, job: Job, workspace: Workspace, *, is_owners: bool) -> None:
        self._workspace, self._settings = workspace, workspace.services.settings
        self._with_token = is_owners and _is_named_by_owner(job.request)
        checked = job.request.verify
        earlier = job.hub or (workspace.services.jobs.get(checked.job).hub if checked else [])
        self._snapshots = {(one.name, one.revision): one for one in earlier}
        self._listings: dict[tuple[str, str], Listing] = {}
        self._fetched: dict[tuple[str, str, str], HubFile] = {}  # by name, commit and path

    @property
    def notes(self) -> list[str]:
        used = (one for one in self._snapshots.values() if one.files)
        return [f"The runs had {one.name}@{one.commit} from the hub." for one in used]

    def check(self, setup: JobSetup) -> None:
        """Downloads nothing."""
        if wanted := wanted_repositories(setup.request.hub, setup.traits.hub):
            self._workspace.executor.set_progress("Asking the hub", None)
            with self._workspace.working():
                self._chosen(wanted, is_old=False)

    def mounts(self, setup: JobSetup, lock: Lock) -> tuple[Mount, ...]:
        request = setup.request
        if not (wanted := wanted_repositories(request.hub, setup.traits.hub)):
            return ()
        is_old = not reads_safetensors(lock.versions)
        with self._workspace.working():
            chosen = self._chosen(wanted, is_old=is_old)
            for one, paths in chosen.items():
                if (
                    is_old
                    and "safetensors" not in lock.versions
                    and needs_safetensors(one.uses, paths)
                ):
                    raise BadInput(f"{one.name} has only safetensors, which this cannot read.")
            snapshots = [self._snapshot(one, paths) for one, paths in chosen.items()]
            files = layout(snapshots, request.file_names, lock.versions)
            return (Mount(MountPoint.HUB, tuple(self._mounted(*pair) for pair in files.items())),)

    @cached_property
    def _client(self) -> "HubClient":
        from bisectrix.hub.client import HubClient  # slow to import, and few jobs need it

        endpoint, lease = self._settings.hub_endpoint, self._workspace.lease
        return HubClient(endpoint, lease, with_token=self._with_token)

    def _chosen(self, wanted: Sequence[Wanted], *, is_old: bool) -> dict[Wanted, list[str]]:
        most = min(self._settings.max_hub_size, self._settings.cache_budget)
        if not most:
            message = f"The script loads {wanted[0].name}, and the operator has turned the hub off."
            raise BadInput(f"{message} Use a small random model and made-up data.", "hub")
        chosen = {}
        for one in wanted:
            listing = self._listing(one)
            paths = needed_files(one.uses, listing.sizes, listing.configurations, is_old=is_old)
            if not paths:
                raise BadInput(
                    f"{one.name} has none of the files that the script loads. Correct the script, "
                    "or name the files with --hub NAME:PATTERN.",
                    "hub",
                )
            chosen[one] = paths
        sizes = {
            (one.name, one.revision, path): self._listing(one).sizes[path]
            for one, paths in chosen.items()
            for path in paths
        }
        # What other cells of the job were given counts too.
        for snapshot in self._snapshots.values():
            sizes |= {(snapshot.name, snapshot.revision, f.path): f.size for f in snapshot.files}
        if sum(sizes.values()) > most or len(sizes) > _MOST_FILES:
            raise BadInput(
                f"The script needs {format_size(sum(sizes.values()))} in {len(sizes)} files of "
                f"{', '.join(one.name for one in wanted)}, and the limit is {format_size(most)} in "
                f"{_MOST_FILES}. Use a smaller one, or have the operator raise max_hub_size.",
                "hub",
            )
        return chosen

    def _listing(self, wanted: Wanted) -> "Listing":
        key = wanted.name, wanted.revision
        if key not in self._listings:
            pinned = self._snapshots.get(key)
            revision = pinned.commit if pinned else wanted.revision
            self._listings[key] = self._client.listing(wanted.name, revision)
        return self._listings[key]

    def _snapshot(self, wanted: Wanted, paths: Sequence[str]) -> HubSnapshot:
        """With just these files. The job records them beside those of its other cells."""
        listing, key = self._listing(wanted), (wanted.name, wanted.revision)
        files = [self._file(listing, path) for path in paths]
        # The cache of `datasets` holds what it has converted, so it needs the plain files.
        as_folder = any(use.skips_cache or use.part is Part.DATA for use in wanted.uses)
        own = HubSnapshot(
            name=key[0], revision=key[1], commit=listing.commit, as_folder=as_folder, files=files
        )
        known = self._snapshots[key].files if key in self._snapshots else []
        if new := [file for file in files if file not in known]:
            self._snapshots[key] = own.model_copy(update={"files": known + new})
        recorded = [one.model_dump() for one in self._snapshots.values()]
        self._workspace.executor.save_progress(hub=recorded)
        return own

    def _file(self, listing: "Listing", path: str) -> HubFile:
        key, executor = (listing.name, listing.commit, path), self._workspace.executor
        if key not in self._fetched:
            progress = partial(Progress, Stage.DOWNLOADING, f"{listing.name}/{path}")
            size, folder = listing.sizes[path], self._workspace.folder
            with executor.transfer("hub") as show:
                self._fetched[key] = self._client.fetch(
                    listing, path, folder, lambda done: show(progress(done, size))
                )
        return self._fetched[key]

    def _mounted(self, path: str, content: HubFile | bytes) -> MountedFile:
        if isinstance(content, HubFile):
            sha256 = content.sha256
        else:
            sha256 = hashlib.sha256(content).hexdigest()
            if not (self._workspace.folder / sha256).exists():
                (self._workspace.folder / sha256).write_bytes(content)
        return MountedFile(path, sha256, (self._workspace.folder / sha256).as_uri())


def _is_named_by_owner(request: JobRequest) -> bool:
    """A report is a stranger's text, its script's header too. Only `--hub` is the owner's word."""
    if not request.reported:
        return True
    return request.hub not in ([], merge_header(JobRequest(script=request.script)).hub)
