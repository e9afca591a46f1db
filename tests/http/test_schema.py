"""Schemathesis against the real service: whatever is sent, no 5xx, and the documented shapes."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.http.toy import SCRIPT, on
from tests.support.service import Service

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"


@pytest.mark.bubblewrap
def test_schemathesis_finds_no_server_error(tmp_path, shared_cache, toy_index):
    settings = {"index": toy_index.url, "torch_index": toy_index.root("whl")}
    with Service(tmp_path / "home", shared_cache, sandbox="bubblewrap", **settings) as site:
        kept, doomed = (site.run(SCRIPT, **on("1.3"))["id"] for _ in range(2))
        # Real ids, or each route would stop at its 404. No waiting, or a run would take hours.
        (tmp_path / "schemathesis.toml").write_text(
            f'[parameters]\n"path.id" = "{kept}"\n"path.number" = 1\n"query.wait" = 0\n'
            f'[[operations]]\ninclude-operation-id = "delete_job"\n'
            f'parameters = {{ "path.id" = "{doomed}" }}\n'
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{site.url}/openapi.json", "--header", f"Authorization: Bearer {site.token}"]
        command += ["--checks", f"{CHECKS},response_schema_conformance", "--seed", "1"]
        command += ["--phases", "examples,fuzzing", "--max-examples", "12", "--mode", "all"]
        command += ["--suppress-health-check", "all", "--request-timeout", "100"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr
        assert site.log.count('"message": "request"') > 100
        assert '"level": "error"' not in site.log
