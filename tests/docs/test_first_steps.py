"""What the README tells a new user to do, with a built wheel, outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


@pytest.mark.bubblewrap
@pytest.mark.timeout(600)
def test_the_wheel_bisects_the_demo_and_holds_its_data(tmp_path, shared_cache):
    settings = {"BISECTRIX_HOME": tmp_path, "BISECTRIX_CACHE": shared_cache, "UV_SYSTEM_CERTS": "1"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings, text=True)

    run(find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
    run(find_uv_bin(), "venv", "--quiet", "--python", sys.executable)
    pins = ROOT / "requirements-dev.txt"
    install = ["pip", "install", "--quiet", "--python", ".venv", "-c", pins]
    run(find_uv_bin(), *install, *tmp_path.glob("*.whl"))
    [bundled] = tmp_path.glob(".venv/lib/*/site-packages/bisectrix/_bundled")
    assert {path.name for path in bundled.iterdir()} == {"web", "dockerfiles", "reproducers"}

    demo = bundled / "reproducers/packaging-epoch-wildcard/repro.py"
    job = json.loads(run(".venv/bin/bisectrix", "bisect", demo, "--sandbox=bubblewrap", "--json"))
    assert job["finding"]["summary"] in (ROOT / "README.md").read_text()
