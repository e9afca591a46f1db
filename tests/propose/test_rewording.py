"""The words around a block only rank it."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bisectrix.propose import extract, to_request

# Each block, and a line that some script to try must have.
BLOCKS = [
    ("```python\nimport demo\nprint(demo.total([1, 2]))\n```", "demo.total([1, 2])"),
    ("```\nx = np.ones(2)\nx.sum(axis=3)\n```", "x.sum(axis=3)"),
    ("```\n>>> import demo\n>>> demo.total([1, 2])\n4\n```", "demo.total([1, 2])"),
    ("```\nfrom demo import total\nresult = total([1, 2])\n```", "total([1, 2])"),
    ("```python\nresult = total([1, 2])\nprint(result)\n```", "total([1, 2])"),
    ("```sh\npython -c 'import demo; demo.total([1, 2])'\n```", "demo.total([1, 2])"),
    ("```sh\n$ echo 1 | python -m demo --sum\n```", "python -m demo --sum"),
    ("    import demo\n    demo.total([1, 2])", "demo.total([1, 2])"),
]
# Words on which some rule turns.
PHRASES = """A quick hack shows it|my workaround is|the fix|for now|this works|this fails|
as expected|Expected|should be|the output|I get|prints|results|the source at line 12|
it comes from site-packages|the culprit|data.csv|settings.toml|in `helper.py`|run.sh|unrelated|
another error|KeyError: 'a'|demo 1.2|downgrading to 1.1|like this|the following|my own module|
Steps to reproduce|Versions|Workaround|side by side|slower|uncomment it|`pytest -x`|
`mypy a.py`|set DEMO_DIR=/a"""
LINE = st.builds(
    lambda start, words, end: start + " ".join(words) + end,
    st.sampled_from(["", "", "## ", "- "]),
    st.lists(st.sampled_from(PHRASES.replace("\n", "").split("|")), min_size=1, max_size=3),
    st.sampled_from([":", ".", ""]),
)
PROSE = st.lists(LINE, max_size=3).map("\n\n".join)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(PROSE, st.sampled_from(BLOCKS), PROSE)
def test_rewording_the_prose_never_makes_runnable_code_unrunnable(before, block, after):
    request = to_request(extract(f"{before}\n\n{block[0]}\n\n{after}\n"))
    tried = [
        text for one in request.reported.readings for text in (one.script, *one.files.values())
    ]
    assert not request.nothing_to_run and any(block[1] in text for text in tried)
