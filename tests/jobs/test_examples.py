import pytest

from bisectrix.app import App
from bisectrix.bundled import examples
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from tests.support.wheels import build_wheel


@pytest.mark.parametrize(("served", "is_public"), [(True, True), (False, False)])
def test_an_example_is_private_if_it_uses_the_operators_hub_token(
    tmp_path, shared_cache, monkeypatch, served, is_public
):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    [example] = [one for one in examples() if one.name == "transformers-local-tokenizer"]
    for version in ("4.57.1", "4.57.2"):
        build_wheel(tmp_path / "wheels", "transformers", version)
    places = {"home": tmp_path / "home", "cache": shared_cache, "index": str(tmp_path / "wheels")}
    with App(Settings(sandbox="none", **places)) as app:
        admitted = app.jobs._admission.admit(JobRequest(**example.options), served=served)
    assert admitted.request.public == is_public
