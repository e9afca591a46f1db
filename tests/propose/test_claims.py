"""The ways in which people say which version is good and which is bad."""

import pytest

from bisectrix.propose import extract

CODE = "\n\nTo reproduce:\n\n```python\nimport torch\ntorch.ones(1).sum()\n```\n"
PAIR = [
    "Works on 2.3.1, fails on 2.4.0.",
    "Fails on 2.4.0, works on 2.3.1.",
    "2.3.1 works, 2.4.0 fails",
    "2.4.0 fails 2.3.1 works",
    "works in 2.3.1 but not in 2.4.0",
    "It crashes in 2.4.0 but not 2.3.1.",
    "This is a regression from 2.3.1; I am on 2.4.0.",
    "Regression in 2.4.0 (from 2.3.1).",
    "I upgraded from 2.3.1 to 2.4.0 and now it is slow.",
    "Downgrading from 2.4.0 to 2.3.1 solves it.",
    "It worked fine on 2.3.1 until I upgraded to 2.4.0.",
    "After upgrading to 2.4.0 my working code raises. Before that I had 2.3.1.",
    "The problem does not exist in v2.3.1. It exists in v2.4.0.",
    "I can reproduce this with 2.4.0 and 2.5.1, but cannot with 2.3.1.",
    "Not reproducible on 2.3.1. Reproducible on 2.4.0.",
    "This started somewhere after 2.3.1; 2.4.0 already has it.",
    "Since the last update (2.4.0) it hangs. 2.3.1 never did.",
    "Works:\n```\ntorch==2.3.1\nnumpy==1.24.3\n```\nFails:\n```\ntorch==2.4.0\nnumpy==1.24.3\n```",
    "```\n# 2.3.1 -> tensor([])\n# 2.4.0 -> RuntimeError: too large\n```",
    "good: 2.3.1, bad: 2.4.0",
    "Last known good version: `2.3.1`\nFirst known bad version: `2.4.0`",
    "### Last working version\n\n2.3.1\n\n### Version\n\n2.4.0",
    "- torch 2.2.0: OK\n- torch 2.3.1: OK\n- torch 2.4.0: NG\n- torch 2.5.0: NG",
    "- [x] 2.3.1 :heavy_check_mark:\n- [x] 2.4.0 :x:",
    "| | 2.2.0 | 2.3.1 | 2.4.0 | 2.5.0 |\n|-|-|-|-|-|\n| result | ok | ok | crash | crash |",
    "```\n2.2.2 pass\n2.3.1 pass\n2.4.0 FAIL\n```",
    "Everything up to 2.3.1 is fine and everything from 2.4.0 on is broken.",
    "All versions <= 2.3.1 behave; 2.4.0+ don't.",
    "This used to work in 2.3.1 and stopped working in 2.4.0.",
    "With 2.4.0 it no longer works. With 2.3.1 it did.",
    "torch==2.3.1 doesn't have this issue, torch==2.4.0 does.",
    "PyTorch 2.4.0 returns NaN where PyTorch 2.3.1 returned 0.5.",
    "Something changed between v2.3.1 and v2.4.0.",
    "I bisected it to the 2.4.0 release; 2.3.1 is unaffected.",
    "Same code, no errors on 2.3.1. On 2.4.0 I get an exception.",
    "Tested with 2.4.0 (fails) and 2.3.1 (passes).",
    "2.3.1 (good) vs. 2.4.0 (bad)",
    "The error goes away if I install 2.3.1 instead of 2.4.0.",
    "We had to pin to 2.3.1 because 2.4.0 broke our tests.",
    "It doesn\u2019t work with 2.4.0, although it does with 2.3.1.",
    "Neither 2.4.0 nor 2.4.1 works. The last one that does is 2.3.1.",
    "On Python 3.11 and CUDA 12.1, 2.3.1 is fine; on Python 3.11 and CUDA 12.1, 2.4.0 is not.",
    "With numpy 1.26.4 installed, torch 2.3.1 works and 2.4.0 crashes.",
    "It works with torch 2.3.1 + torchvision 0.18.1, not with torch 2.4.0 + torchvision 0.19.0.",
    "The loss is 0.25 with 2.3.1 and 13.5 with 2.4.0, at a learning rate of 0.1.",
    "The script that I have been running for months without any trouble at all on\n"
    "2.3.1 is now, after the weekly update of our images, failing on\n2.4.0.",
    "Works: 2.3.1+cu121. Broken: 2.4.0+cu121.",
    "New in 2.4.0: this raises. 2.3.1 did not raise.",
    "2.4.0 introduced a bug that 2.3.1 didn't have.",
    "I see it on 2.4.0, 2.4.1 and the nightly 2.6.0.dev20241001, and not on 2.3.1 or 2.2.2.",
    "Downgrading to 2.4.0 did not help, but going back to 2.3.1 did.",
    "Our CI passed with 2.3.1 on Ubuntu 22.04 and has been failing since 2.4.0 was released.",
    "Before (2.3.1): 10 ms. After (2.4.0): 90 ms.",
    "It is still there in 2.5.1. I first noticed it in 2.4.0, coming from 2.3.1.",
    "WORKS ON V2.3.1, FAILS ON V2.4.0",
    "The docs for 2.1 say that this is supported. It runs on 2.3.1 and raises on 2.4.0.",
    "I expected the same result as 2.3.1 but 2.4.0 gives a different one.",
    "**Affected versions:** 2.4.0, 2.4.1\n**Unaffected versions:** 2.3.1",
    "Works in:\n- 2.2.0\n- 2.3.1\n\nFails in:\n- 2.4.0\n- 2.5.0",
]
OTHERS = [
    ("It fails on 2.4.0. I don't know whether 2.3.1 is affected.", None, "2.4.0"),
    ("Fails on both 2.3.1 and 2.4.0.", None, "2.3.1"),
    ("I tried 2.3.1 and 2.4.0, same error.", None, "2.3.1"),
    ("It fails on 2.4.0. Downgrading to 2.3.1 doesn't help.", None, "2.3.1"),
    ("It worked before 2.4.0.", None, "2.4.0"),
    ("It works on 2.3.1 and fails on the latest release.", "2.3.1", None),
    ("Broken in 2.4.0, fixed in 2.5.0.", None, "2.4.0"),
    ("I am using torch 2.4.0.", None, "2.4.0"),
    ("It worked until 2.4.0.\n\nPyTorch version: 2.4.0", None, "2.4.0"),
    ("It worked until 2.3.1.\n\nPyTorch version: 2.4.0", "2.3.1", "2.4.0"),
    ("The 2.5.0rc1 candidate fails, 2.4.1 is fine.", "2.4.1", "2.5.0rc1"),
    ("PyTorch 2.0 OK; 2.1 KO.", "2.0", "2.1"),
    ("This worked with torch 21.3, but fails on 23.0. Python 3.11.", "21.3", "23.0"),
    ("Fine on 1.9, broken on 1.10.", "1.9", "1.10"),
    ("Fine on 1.13.x, broken on 2.0.x.", "1.13", "2.0"),
    ("The sum is wrong: it gives 2.5 in place of 1.5.", None, None),
    ("It works on Python 3.11 and fails on 3.12.", None, None),
    ("Version (e.g. 1.2.3):", None, None),
    ("<!-- worked in 1.0.0, fails in 1.1.0 -->", None, None),
    ("The server at 10.0.0.1 fails since 2024.", None, None),
]


@pytest.mark.parametrize(
    ("words", "good", "bad"), [(words, "2.3.1", "2.4.0") for words in PAIR] + OTHERS
)
def test_claim(words, good, bad):
    found = extract(words + CODE)
    assert (found.package, found.good, found.bad) == ("torch", good, bad)


def test_a_package_may_have_a_longer_name_than_its_module():
    found = extract("`acme-widgets` 2.1 fails, 2.0 is fine.\n```\nimport acme\nacme.go()\n```")
    assert (found.package, found.good, found.bad) == ("acme-widgets", "2.0", "2.1")


def test_an_error_that_is_meant_to_be_raised_is_not_the_bug():
    words = "The sum is wrong. A string still gives `TypeError: bad operand`, as it should."
    assert extract(words + CODE).error is None
