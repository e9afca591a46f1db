"""Code as copying leaves it, the script that it must give, and the repair that is listed."""

import pytest

from bisectrix.propose import extract

SPAWN = """\
import torch.multiprocessing as mp
def worker(queue):
    item = queue.get()
    print(item)
def main():
    queue = mp.Queue()
    process = mp.Process(target=worker, args=(queue,))
    try:
        process.start()
    except OSError as error:
        print(error)
    finally:
        process.join()
main()
"""
FORK = """\
import multiprocessing, torch
def child():
    torch.ones(1).cuda()
job = multiprocessing.Process(target=child)
job.start()
assert job.exitcode == 0
"""
LOOP = "import a\nfor x in a.b:\n    print(x < 1)\n"


def flattened(code):
    return "\n".join(line.strip() for line in code.split("\n"))


@pytest.mark.parametrize(
    ("copied", "script", "repair"),
    [
        (flattened(SPAWN), SPAWN, "indentation of 10 lines"),
        (flattened(FORK), FORK, "indentation of 1 line"),
        (LOOP.replace("<", "&lt;"), LOOP, "HTML"),
        (LOOP.replace(" ", "\u00a0"), LOOP, "no-break"),
        (LOOP.replace("\n", "\n    ").rstrip(), LOOP, "spaces around lines"),
        ("1 import a\n2 for x in a.b:\n3     print(x < 1)", LOOP, "line numbers"),
        (LOOP + "tensor([1.])", LOOP, "output"),
        (LOOP + "and then it stops", LOOP, "output"),
        ("import a\na.f(1) + \\ \n  2", "import a\na.f(1) + \\\n  2\n", "spaces around lines"),
        ("print(np.ones(1))", "import numpy as np\nprint(np.ones(1))\n", "`import numpy as np`"),
    ],
)
def test_repair(copied, script, repair):
    found = extract(f"```python\n{copied}\n```")
    assert (found.script, found.alternatives) == (script, [])
    assert [repair in listed for listed in found.repairs] == [True]


def test_sound_code_is_left_as_it_is():
    code = 'import a\n\nprint(a.f("\u201cx\u201d &lt;"))  # it\u2019s\n"""\n>>> a.g()\n"""\n'
    found = extract(f"```python\n{code}```")
    assert (found.script, found.repairs) == (code, [])


def test_each_plausible_indentation_is_listed():
    found = extract("import a\nfor x in a.b:\na.f(x)\na.g()\n")
    assert {found.script, *found.alternatives} == {
        "import a\nfor x in a.b:\n    a.f(x)\n    a.g()\n",
        "import a\nfor x in a.b:\n    a.f(x)\na.g()\n",
    }


@pytest.mark.parametrize(
    ("words", "last_line"), [("It hangs.", "a.f()"), ("The result is wrong.", "print(repr(a.f()))")]
)
def test_a_value_is_printed_only_where_the_bug_is_in_it(words, last_line):
    assert extract(f"{words}\n```\nimport a\na.f()\n```").script == f"import a\n{last_line}\n"


def test_a_variant_after_a_whole_script_is_not_joined_to_it():
    script = "import a\nx = a.f()\n"
    assert (
        extract(f"```\n{script}```\nIf I change it to\n```\na.g()\n```\nit works.").script == script
    )


def test_each_await_outside_a_function_is_run(capsys):
    code = "import asyncio\nasync def main():\n    print(await asyncio.sleep(0, 7))\n"
    exec(extract(f"It fails:\n\n```python\n{code}await main()\nawait main()\n```\n").script, {})
    assert capsys.readouterr().out == "7\n7\n"
