"""`doctor` finds what a job would trip over."""

import pytest

from tests.support.cli import Cli


@pytest.mark.bubblewrap
def test_it_finds_an_index_that_serves_no_whole_file_a_bad_table_and_an_old_git(
    tmp_path, index, shared_cache, monkeypatch
):
    index.add("packaging", "1.0", f"# {tmp_path}")["hashes"]["sha256"] = "0" * 64
    (tmp_path / "bases.toml").write_text("[os.rocky9]\n")
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.27.0\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    indexes = {"index": index.url, "torch_index": index.root("whl")}
    report = Cli(tmp_path, shared_cache, bases="bases.toml", **indexes).json("doctor", code=1)
    found = {one["name"]: one for one in report["checks"] if not one["ok"]}
    assert found.keys() - {"GPUs"} == {"bases", "bubblewrap", "git", "torch index"}
    assert "has the hash" in found["bubblewrap"]["detail"] and "2.31" in found["git"]["detail"]
