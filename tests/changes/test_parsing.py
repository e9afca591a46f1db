import ast
import gc

from bisectrix.changes.source import Module


def test_a_file_is_read_though_something_else_is_parsed_meanwhile():
    interruptions = [1]

    def as_another_thread_would(*_):
        if interruptions and interruptions.pop():
            ast.parse("x")

    source = b"".join(b"def f%d():\n    return [1, 2]\n" % number for number in range(5000))
    gc.collect()
    gc.callbacks.append(as_another_thread_would)
    try:
        assert Module.parse(source) and not interruptions
    finally:
        gc.callbacks.remove(as_another_thread_would)
