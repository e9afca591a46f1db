import pytest

from tests.support.cli import Cli


@pytest.fixture
def cli(tmp_path, shared_cache, index):
    return Cli(tmp_path, shared_cache, index=index.url)


@pytest.fixture
def script(cli):
    header = '# /// script\n# [tool.bisectrix]\n# python = "3.11"\n# ///\n'
    return cli.script(header + "import sample\n\nsample.check()\n")
