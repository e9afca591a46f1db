"""Runs a Python script one top-level statement at a time, and records what each one did.

    python observer.py MODE SCRIPT

The script is not changed, and runs from its own file as `__main__`. MODE is a value of
`contract.Observe`. Records go between the script's output on its original stdout, where
`sandboxes/step_records.py` takes them out again.

It imports as little as it can: a module that is already loaded could hide a missing import, or
take the place of a file beside the script.

It may be loaded as a plugin of pytest, which warns of that unless told PYTEST_DONT_REWRITE.
"""

import _ast
import _thread
import os
import sys
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MARK = b"\0\x1ebisectrix:"
FIRST_DESCRIPTOR = 200  # far from those that a script opens
MOST_TEXT, MOST_FRAMES, MOST_OF_A_KIND, MOST_BYTES = 4000, 60, 8, 1 << 20


def record(kind: str, data: object) -> bytes:
    return MARK + f"{kind}:{data!a}\0".encode()


def text_of(show: "Any", value: object) -> str:
    try:
        return "".join(show(value)[:MOST_TEXT])
    except Exception:
        return ""


def source_of(path: str, line: int) -> str:
    try:
        with open(path, errors="replace", encoding="utf-8") as file:
            return file.read().split("\n")[line - 1].strip()[:200]
    except (OSError, IndexError, TypeError):
        return ""


def described(error: "Any") -> "dict[str, object]":
    """As the fields of `contract.Raised`. An exception group stands for its first member."""
    places, causes = [], []  # type: Any, Any
    while True:
        entry = error.__traceback__
        while entry:
            code = entry.tb_frame.f_code
            if code.co_filename != __file__:
                places.append((code.co_filename, entry.tb_lineno or 0, code.co_name))
            entry = entry.tb_next
        if not type(error).__name__.endswith("ExceptionGroup"):
            break
        error = error.exceptions[0]
    cause = error.__cause__ or error.__context__
    while cause and len(causes) < 5:
        causes.append(f"{type(cause).__name__}: {text_of(str, cause)}")
        cause = cause.__cause__ or cause.__context__
    places[MOST_FRAMES // 2 : -MOST_FRAMES // 2] = []
    return {
        "name": type(error).__name__,
        "message": text_of(str, error),
        "frames": [(*place, source_of(*place[:2])) for place in places],
        "causes": "\n".join(causes),
    }


def report_as_child() -> None:
    """For a Python that the script started, and that is ending with an exception."""
    try:
        with open(os.environ["BISECTRIX_RECORDS"], "ab", buffering=0) as records:
            records.write(record("child", described(sys.last_value)))
    except (OSError, KeyError):  # the script has ended, or has cleared the variables
        return


class Observer:
    """Also a plugin of pytest, which finds the methods by their names."""

    def __init__(self, mode: str, path: str) -> None:
        self.path, self.is_session, self.is_timed = path, mode == "session", mode == "timed"
        with open(path, "rb") as file:
            self.source = file.read()
        self.stdout = os.dup2(1, FIRST_DESCRIPTOR, False) or FIRST_DESCRIPTOR
        self.stderr = os.dup2(2, FIRST_DESCRIPTOR + 1, False) or FIRST_DESCRIPTOR + 1
        os.environ["BISECTRIX_RECORDS"] = f"/proc/{os.getpid()}/fd/{self.stdout}"
        self.pid, self.room = os.getpid(), MOST_BYTES
        self.sent = []  # type: list[str]
        self.main = type(sys)("__main__")
        self.trace_below = sys.gettrace()  # type: Any
        self.is_testing = False

    def write(self, descriptor: int, data: bytes) -> None:
        try:
            while data and os.getpid() == self.pid:
                data = data[os.write(descriptor, data) :]
        except OSError:  # the script has closed it
            return

    def begin(self, kind: str, name: object) -> None:
        self.sent = []
        self.write(self.stdout, record(kind, name))
        self.write(self.stderr, record("next", 0))

    def send(self, kind: str, data: object) -> None:
        if self.sent.count(kind) < MOST_OF_A_KIND and (self.room > 0 or kind == "raised"):
            self.sent.append(kind)
            self.room -= len(record(kind, data))
            self.write(self.stdout, record(kind, data))

    def run(self) -> None:
        try:
            tree = compile(self.source, self.path, "exec", _ast.PyCF_ONLY_AST, True)  # type: Any
            body = tree.body
            compiled = list(self.compiled(body))
        except SyntaxError as error:
            sys.excepthook(type(error), error.with_traceback(None), None)
            sys.exit(1)
        self.become_the_script()
        has_failed = False
        for number, (node, code) in enumerate(zip(body, compiled)):
            self.begin("statement", number)
            is_import = isinstance(node, (_ast.Import, _ast.ImportFrom))
            try:
                self.execute(node, code, body[number + 1 :][:1], is_import)
            except (SystemExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                self.fail(error)
                has_failed = True
                if is_import or not self.is_session:
                    break
        sys.exit(int(has_failed))

    def compiled(self, body: "Any") -> "Any":
        flags = 0
        for number, node in enumerate(body):
            tree = compile("", self.path, "exec", _ast.PyCF_ONLY_AST)  # type: Any
            tree.body = [node]
            code = compile(tree, self.path, "exec", flags, True)
            if isinstance(node, _ast.ImportFrom) and node.module == "__future__":
                flags = code.co_flags & 0x1FFE000  # the bits of all future features
            if isinstance(node, _ast.Expr) and (number or "__doc__" not in code.co_names):
                with warnings.catch_warnings():  # the compiler has just given them
                    warnings.simplefilter("ignore")
                    code = compile(_ast.Expression(node.value), self.path, "eval", flags, True)
            yield code

    def become_the_script(self) -> None:
        own = sys.modules["_bisectrix_observer"] = sys.modules["__main__"]
        loader = type(vars(own)["__loader__"])("__main__", self.path)
        vars(self.main).update(__file__=self.path, __builtins__=__builtins__, __cached__=None)
        vars(self.main).update(__loader__=loader, __annotations__={})
        sys.modules["__main__"], sys.argv = self.main, [self.path]
        sys.path[0] = os.path.dirname(self.path)
        show_warning = warnings.showwarning

        def on_warning(message: "Any", category: "Any", *place: "Any", **more: "Any") -> None:
            self.send("warning", f"{category.__name__}: {text_of(str, message)}")
            show_warning(message, category, *place, **more)

        def on_thread_error(failure: "Any") -> None:
            show_thread_error(failure)
            if failure.exc_type is not SystemExit:
                self.send("thread", described(failure.exc_value))

        warnings.showwarning = on_warning
        # Since Python 3.8, `threading` takes its hook from here when it is imported.
        show_thread_error = vars(_thread).get("_excepthook")  # type: Any
        if show_thread_error:
            vars(_thread)["_excepthook"] = on_thread_error
        if b"pytest.main(" in self.source:
            vars(own)["pytest_configure"] = self.join_pytest
            os.environ["PYTEST_PLUGINS"] = "_bisectrix_observer"
        if b"unittest" in self.source or b"TestCase" in self.source:
            self.join_unittest()
        # Tracing slows Python down and disturbs compilers, so it is on only where it is needed.
        catches = any(word in self.source for word in (b"except", b"aises", b"suppress"))
        compiles = any(word in self.source for word in (b".compile", b"_dynamo", b".export"))
        self.traces = catches and not compiles and not self.is_timed

    def execute(self, node: "Any", code: "Any", following: "Any", is_import: bool) -> None:
        names, traces = vars(self.main), self.traces and not is_import
        if traces:
            sys.settrace(self.on_call)
        try:
            value = eval(code, names)
        finally:
            if traces:
                sys.settrace(self.trace_below)
        if not self.is_session:
            return
        if isinstance(node, _ast.Assign) and isinstance(node.targets[0], _ast.Name):
            # Its value may be what a comment gives, or what the whole script works out.
            end = following[0].lineno - 1 if following else None
            if not following or b"#" in b"".join(self.source.split(b"\n")[node.lineno - 1 : end]):
                self.show(names.get(node.targets[0].id))
        elif value is not None:
            vars(__builtins__)["_"] = value
            if not isinstance(node.value, _ast.Call):
                repr(value)  # such a line is there only to be shown, so this may be its failure
            self.show(value)

    def show(self, value: object) -> None:
        """As `repr` and as `print` give it. The script did not ask for this, so it cannot fail."""
        shown, printed = text_of(repr, value), text_of(str, value)
        self.send("value", shown)
        if printed != shown:
            self.send("value", printed)

    def fail(self, error: BaseException) -> None:
        self.send("raised", described(error))
        entry = error.__traceback__
        while entry and entry.tb_frame.f_code.co_filename == __file__:
            entry = entry.tb_next
        sys.excepthook(type(error), error.with_traceback(entry), entry)

    def on_call(self, frame: "Any", event: str, argument: object) -> "Any":
        if frame.f_code.co_filename == self.path:
            return self.on_event_in_script
        return self.trace_below and self.trace_below(frame, event, argument)

    def on_event_in_script(self, frame: "Any", event: str, argument: "Any") -> "Any":
        """Records each exception as it enters the script, which may go on to catch it."""
        if event == "exception" and self.sent.count("seen") < MOST_OF_A_KIND:
            _, error, entry = argument
            below = entry and entry.tb_next
            is_new = not below or below.tb_frame.f_code.co_filename != self.path
            ends_a_loop = isinstance(error, (StopIteration, StopAsyncIteration))
            if is_new and isinstance(error, Exception) and not ends_a_loop:
                self.send("seen", described(error.with_traceback(entry)))
        return self.on_event_in_script

    def join_pytest(self, config: "Any") -> None:
        os.environ.pop("PYTEST_PLUGINS", None)
        self.is_testing = True
        config.pluginmanager.register(self)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.begin("test", nodeid.partition("::")[2])

    def pytest_runtest_makereport(self, item: "Any", call: "Any") -> None:
        # Before any xfail mark is applied.
        if call.excinfo and call.excinfo.typename in ("Skipped", "SkipTest", "XFailed"):
            self.send("skipped", item.nodeid.partition("::")[2])
        elif call.excinfo:
            self.send("raised", described(call.excinfo.value))

    def join_unittest(self) -> None:
        import unittest

        def after(name: str, observe: "Any") -> None:
            original = getattr(unittest.TestResult, name)

            def method(result: object, *arguments: "Any") -> object:
                if not self.is_testing:
                    observe(*arguments)
                return original(result, *arguments)

            setattr(unittest.TestResult, name, method)

        def on_failure(*arguments: "Any") -> None:
            if arguments[-1]:
                self.send("raised", described(arguments[-1][1].with_traceback(arguments[-1][2])))

        # A test that is expected to fail shows the bug by failing, like any other.
        vars(unittest)["expectedFailure"] = lambda test: test
        after("startTest", lambda test: self.begin("test", test.id().replace("__main__.", "")))
        after("addSkip", lambda test, _: self.send("skipped", test.id().replace("__main__.", "")))
        for name in ("addError", "addFailure", "addSubTest"):
            after(name, on_failure)


if __name__ == "__main__":
    Observer(*sys.argv[1:]).run()
