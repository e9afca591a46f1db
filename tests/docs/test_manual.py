"""The docs, held to the code."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from bisectrix.bundled import examples
from bisectrix.cli import build_commands
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.settings import Settings, load_settings
from scripts.write_references import pages

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "reproducers/README.md")]
PAGES += sorted(ROOT.glob("docs/*.md"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def fenced(page, *languages):
    blocks = MarkdownIt().parse(page.read_text())
    return [block.content for block in blocks if block.type == "fence" and block.info in languages]


def test_the_references_match_the_code():
    stale = [path.name for path, text in pages() if path.read_text() != text]
    assert not stale, "run scripts/write_references.py"


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


@each_page
def test_links_and_settings_exist(page):
    text = page.read_text()
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    deployment = (ROOT / "docker-compose.yml").read_text()
    known = {"config", "url", *Settings.model_fields}
    named = re.findall(r"BISECTRIX_([A-Z_]+)", text)
    assert [n for n in named if n.lower() not in known and f"BISECTRIX_{n}" not in deployment] == []


def test_every_command_in_the_docs_parses():
    text = "".join(block for page in PAGES for block in fenced(page, "sh", "console"))
    start = r"(?m)^(?:\$ )?(?:\w+=\S+ )*(?:\.venv/bin/)?bisectrix"
    lines = re.findall(rf"{start} (.*)", text.replace("\\\n", " "))
    assert len(lines) > 10
    for line in lines:
        words = shlex.split(re.split(r" [|>&]+ | &$", line)[0], comments=True)
        command = typer.main.get_command(build_commands())
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        assert command.name, line
        command.make_context(line, words)


def test_every_script_in_the_docs_and_examples_is_accepted():
    scripts = [block for page in PAGES for block in fenced(page, "python") if "# ///" in block]
    assert scripts
    assert examples()
    for options in [*({"script": text} for text in scripts), *(one.options for one in examples())]:
        request, _ = read_script(parse_request(options))
        assert request.model_dump(exclude_defaults=True).keys() - {"script", "language", "gpus"}


def test_the_example_of_a_settings_file_loads(tmp_path, monkeypatch):
    [text] = fenced(ROOT / "docs/settings.md", "toml")
    (tmp_path / "config.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    monkeypatch.setenv("BISECTRIX_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("BISECTRIX_CACHE_BUDGET", "1G")
    settings = load_settings()
    assert (settings.sandbox, settings.cache_budget) == ("docker", 2**30)
    assert load_settings(cache_budget="2G").cache_budget == 2**31
