"""Imports modules in a child, and compiles for it each source that has no bytecode yet.

Bytecode is shared between environments, so no package may influence it: the child only names
files, and this process, which loads no package, compiles them and writes the result to stdout.

Arguments: the environment's Python, seconds to wait for the child, folders (with ":"), modules.
"""

import ctypes
import marshal
import os
import select
import sys
from importlib.util import MAGIC_NUMBER

PR_SET_DUMPABLE = 4
LOOK_SECONDS = 0.25
CHILD = """
import _thread, marshal, os, sys
from importlib.machinery import SourceFileLoader

questions, answers = open(int(sys.argv[1]), "wb", 0), open(int(sys.argv[2]), "rb")
modules, sys.argv = sys.argv[3:], ["repro.py"]
compile_here, turn, pid = SourceFileLoader.source_to_code, _thread.allocate_lock(), os.getpid()

def ask_parent(loader, data, path, *more, **options):
    if type(loader) is SourceFileLoader and os.getpid() == pid and turn.acquire(False):
        try:
            questions.write(os.fsencode(path) + b"\\0")
            code = answers.read(int.from_bytes(answers.read(4), "big"))
        finally:
            turn.release()
        if code:
            return marshal.loads(code)
    return compile_here(loader, data, path, *more, **options)

SourceFileLoader.source_to_code = ask_parent
for module in modules:
    try:
        __import__(module)
    except BaseException:
        pass
os._exit(0)
"""


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def compile_and_report(path: str, folders: "list[str]") -> bytes:
    """A report is a frame whose kind is the folder's number.

    It holds the source's name there, a zero, and its .pyc without the source's time and size.
    """
    path = os.path.realpath(path)
    found = [(i, path[len(top) :]) for i, top in enumerate(folders) if path.startswith(top)]
    if not (found and path.endswith(".py")):
        return b""
    try:
        with open(path, "rb") as file:
            code = marshal.dumps(compile(file.read(), path, "exec", dont_inherit=True))
    except Exception:  # the child will meet the same error
        return b""
    number, name = found[0]
    start = MAGIC_NUMBER + bytes(4 if sys.version_info >= (3, 7) else 0)
    report = os.fsencode(name) + b"\0" + start + code
    sys.stdout.buffer.write(bytes([number, 0, 0, 0]) + sized(report))
    sys.stdout.buffer.flush()
    return code


def wait_for_question(questions: int, child: int, patience: float) -> bool:
    """False if the child sleeps or computes for too long. Waiting for a core does not count."""
    slept, first = 0.0, None
    while not select.select([questions], [], [], LOOK_SECONDS)[0]:
        with open(f"/proc/{child}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        computed = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        first = computed if first is None else first
        slept += 0 if fields[0] in b"RD" else LOOK_SECONDS
        if fields[0] == b"Z" or slept + computed - first > patience:
            return False
    return True


def main() -> None:
    python, patience, folders, *modules = sys.argv[1:]
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("The child could write to our stdout through /proc.")
    allowed = [os.path.realpath(folder) + "/" for folder in folders.split(":")]
    (questions, child_questions), (child_answers, answers) = os.pipe(), os.pipe()
    child = os.fork()
    if not child:
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        os.set_inheritable(child_questions, True)
        os.set_inheritable(child_answers, True)
        os.execv(python, [python, "-c", CHILD, str(child_questions), str(child_answers), *modules])
    os.close(child_questions)
    os.close(child_answers)
    with open(answers, "wb") as replies:
        while wait_for_question(questions, child, float(patience)):
            question = os.read(questions, 4096)
            if not question.endswith(b"\0"):
                break
            replies.write(sized(compile_and_report(os.fsdecode(question[:-1]), allowed)))
            replies.flush()


if __name__ == "__main__":
    main()
