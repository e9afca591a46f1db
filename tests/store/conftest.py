import shutil
from contextlib import closing

import pytest

from bisectrix.store.database import Database


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """Migrating takes longer than most tests, so they copy this."""
    with closing(Database(tmp_path_factory.mktemp("empty"))) as opened:
        return opened.path.parent


@pytest.fixture
def database(tmp_path, empty_home):
    with closing(Database(shutil.copytree(empty_home, tmp_path / "home"))) as opened:
        yield opened
