"""Asks the catalog for what the search and its finding need beyond runs."""

from dataclasses import replace
from functools import partial

from bisectrix.catalog.catalog import Catalog
from bisectrix.changes.across_releases import source_changes
from bisectrix.jobs.setup.job_setup import JobSetup
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.finding import Finding
from bisectrix.model.space import Space
from bisectrix.model.step import Lookup, ReadSources

_MOST_READING_SECONDS = 10


def look_up(catalog: Catalog, setup: JobSetup, space: Space, lookup: Lookup) -> Space:
    """The space with the answer filled in."""
    try:
        found = catalog.releases(
            lookup.package, prereleases=lookup.prereleases, cuda=setup.request.cuda
        )
    except Unavailable as error:
        if not lookup.prereleases:
            raise
        note = f"The nightlies could not be listed. {error}"
        return replace(space, nightlies=False, notes=(*space.notes, note))
    except BadInput:
        found = ()
    versions = tuple(release.version for release in found)
    if lookup.prereleases:
        return replace(space, prereleases=versions)
    yanked = frozenset(release.version for release in found if release.yanked)
    return replace(
        space,
        releases={**space.releases, lookup.package: versions},
        yanked={**space.yanked, lookup.package: yanked},
    )


def with_source_changes(
    catalog: Catalog, setup: JobSetup, space: Space, wanted: ReadSources
) -> Space:
    """The reading may take as long as half a build. The search does as well without its result."""
    paths = sorted({path for path, _ in wanted.frames})
    read = partial(catalog.read_files, space.over, paths)
    seconds = min((space.cold_build_seconds or 0) / 2, _MOST_READING_SECONDS)
    return replace(space, source_changes=source_changes(wanted, setup.values, read, seconds))


def upstream_links(catalog: Catalog, finding: Finding) -> dict[str, str]:
    links: dict[str, str] = {}
    package, culprit = finding.package, finding.culprit
    if package and finding.first_bad and finding.over in (None, package):
        links |= catalog.links(package, finding.last_good, finding.first_bad)
    if package and finding.nightly:
        links |= catalog.links(package, finding.nightly.last_good, finding.nightly.first_bad)
    if culprit and culprit.first_bad and culprit.package != package:
        links |= catalog.links(culprit.package, culprit.last_good, culprit.first_bad)
    return links
