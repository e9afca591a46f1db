"""A cuda, torch and os grid in real Docker, from an index laid out like PyTorch's."""

import re

import pytest

from tests.http.toy import text_of
from tests.support.service import Service

SCRIPT = """\
import torch

print(torch.__version__, open("/etc/debian_version").read())
assert torch.__version__ != "2.2.0+cu121", "this build is broken"
"""
BUILDS = {"2.2.0": ("cu118", "cu121"), "2.0.1": ("cu118",)}


@pytest.mark.docker
def test_each_cell_gets_its_own_wheel_and_base(tmp_path, shared_cache, index):
    for release, labels in BUILDS.items():
        index.add("torch", release, uploaded="2024-01-30")
        for label in labels:
            index.add("torch", f"{release}+{label}", root=f"whl/{label}")
    settings = {"index": index.url, "torch_index": index.root("whl"), "sandbox": "docker"}
    axes = {"cuda": ["11.8", "12.1"], "torch": list(BUILDS), "os": ["debian12", "debian13"]}
    with Service(tmp_path / "home", shared_cache, **settings) as site:
        job = site.run(SCRIPT, axes=axes, python="3.11")
        path = f"/jobs/{job['id']}"
        page = site.client.get(path)
        assert len(job["cells"]) == 8
        for cell in job["cells"]:
            cuda, release, system = (cell["axes"][axis] for axis in axes)
            verdict = (
                {"2.0.1": "unbuildable", "2.2.0": "fail"}[release] if cuda == "12.1" else "pass"
            )
            assert cell["verdict"] == verdict, cell
            link = f"{path}/cells/{cell['number']}"
            shown = verdict.replace("unbuildable", "not installable")
            assert re.search(rf'href="{link}"[^>]*>. {shown}</a>', page.text)
            seen = text_of(site.client.get(link))
            if verdict == "unbuildable":
                assert "12.1" in cell["detail"] or "cu121" in cell["detail"]
                assert "Nothing was run here" in seen
                assert text_of(page).count(cell["detail"][:30]) == 1
            else:
                assert f"{release}+cu{cuda.replace('.', '')} {system[-2:]}." in seen
        assert "cuda 12.1, os debian13 ∅ not installable ✗ fail" in text_of(page)
        by_os = text_of(site.client.get(path, params={"columns": "os"}))
        assert "os debian12 debian13" in by_os

        query = {"package": "torch", "where": "torch=2.2.0", "columns": "cuda"}
        table = site.client.get("/api/v1/grid.csv", params=query).text.splitlines()
        assert [line.split(",")[-2:] for line in table] == [["11.8", "12.1"], ["pass", "fail"]]
