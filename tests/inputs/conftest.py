import hashlib

import pytest

from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.requests import script_request
from bisectrix.inputs.script import bounded
from bisectrix.propose.attached import report_request

KEEPER = Keeper(lambda path: hashlib.sha256(path.read_bytes()).hexdigest(), 3 << 20)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Writes files, and gives their paths by name. To save time, no process is started for them."""
    monkeypatch.setattr(bounded, "_is_the_child", True)

    def save(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return {name: tmp_path / name for name in files}

    return save


@pytest.fixture
def as_script(saved):
    def read(name, content=None, **options):
        path = saved({name: content})[name] if content is not None else name
        return script_request(options, (str(name), path), {}, KEEPER)

    return read


@pytest.fixture
def as_report(saved):
    return lambda report, files={}: report_request({}, report, saved(files), KEEPER)
