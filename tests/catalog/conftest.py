"""A catalog on the test's own index, asked the way a job asks it."""

import pytest

from bisectrix.catalog.catalog import Catalog
from bisectrix.inputs.script.read import read_script
from bisectrix.model.cell import Cell
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from tests.support.wheels import build_wheel


class Asker:
    """Builds no source: it makes up a wheel for each archive, or fails with `build_failure`."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = settings
        self.catalog = Catalog(Settings(cache=folder / "cache", **settings))
        self.builds = []
        self.build_requires = {}
        self.build_failure = None

    def survey(self, script="import lib", runners=(), **options):
        request, traits = read_script(JobRequest(script=script, **options))
        return self.catalog.survey(request, traits, runners)

    def plan(self, script="import lib", runners=(), *, at=None, change=None, **options):
        """The plan of the survey's last cell, with the axes in `at` changed."""
        request, traits = read_script(JobRequest(script=script, **options))
        survey = self.catalog.survey(request, traits, runners)
        cell: Cell = survey.cells[-1].with_axes(at or {})
        cell = change(cell) if change else cell
        return self.catalog.plan(request, traits, survey, cell, runners, self.build)

    def build(self, build):
        self.builds.append(build)
        if self.build_failure:
            return self.build_failure
        name, version = build.filename.removesuffix(".tar.gz").rsplit("-", 1)
        requires = self.build_requires.get(name, ())
        wheel = build_wheel(self.folder / "built", name, version, requires=requires)
        return wheel.name, wheel.read_bytes()


@pytest.fixture(scope="session")
def uv_cache(tmp_path_factory):
    """Shared, so that uv inspects the interpreter once and not in every test."""
    return tmp_path_factory.mktemp("uv")


@pytest.fixture
def asker(tmp_path, index, uv_cache):
    """Makes another catalog on the same cache, as a new process would."""
    made = []
    (tmp_path / "cache/catalog").mkdir(parents=True)
    (tmp_path / "cache/catalog/uv").symlink_to(uv_cache)

    def make(**settings):
        defaults = {"index": index.url, "torch_index": index.root("whl")}
        made.append(Asker(tmp_path, **(defaults | settings)))
        return made[-1]

    yield make
    for each in made:
        each.catalog.close()


@pytest.fixture
def ask(asker):
    return asker()
