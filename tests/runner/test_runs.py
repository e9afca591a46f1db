"""What a run reports."""

import signal

import pytest

from bisectrix_runner.contract import Base, Ending, Language, Limits, Obstacle, SandboxKind
from bisectrix_runner.launch import guest_program
from bisectrix_runner.sandboxes import bubblewrap, supervisor_request
from bisectrix_runner.sandboxes.supervisor_output import (
    FrameSplitter,
)
from tests.runner.support import MB, lock_of, processes_with
from tests.support.wheels import build_wheel


@pytest.fixture(
    params=[
        pytest.param("docker", marks=pytest.mark.docker),
        pytest.param("bubblewrap", marks=pytest.mark.bubblewrap),
        "none",
    ]
)
def sandbox(request):
    return request.param


@pytest.mark.parametrize(
    ("script", "ending", "exit_code", "signal"),
    [
        ("raise SystemExit(139)", Ending.EXITED, 139, None),
        ("import ctypes; ctypes.string_at(0)", Ending.SIGNALLED, None, "SIGSEGV"),
        ("import os; os.kill(os.getpid(), 9)", Ending.SIGNALLED, None, "SIGKILL"),
    ],
)
def test_an_exit_is_told_from_a_signal(bench, script, ending, exit_code, signal):
    run = bench.run(f"print('before', end=''); {script}")
    assert (run.ending, run.exit_code, run.signal) == (ending, exit_code, signal)
    assert run.stdout == "before"


def test_signals_that_the_runner_ignores_still_reach_the_script(bench):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
    try:
        run = bench.run("import os, signal; os.kill(os.getpid(), signal.SIGHUP)")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert run.signal == "SIGHUP"


def test_a_hang_keeps_what_it_printed(bench):
    run = bench.run("print('before'); import time; time.sleep(60)", limits=Limits(seconds=1.5))
    assert (run.ending, run.stdout, run.exit_code) == (Ending.TIMED_OUT, "before\n", None)
    assert run.seconds >= 1.5


def test_a_run_has_its_wheels_files_variables_and_facts(bench, tmp_path):
    wheel = build_wheel(tmp_path, "runner-sample", "1.0", "def boom(): raise ValueError('é')")
    run = bench.run(
        """
        import os, sys, helper.part, runner_sample
        print(helper.part.VALUE, os.environ["GREETING"], repr(sys.stdin.read()))
        memory = b"x" * (50 << 20)
        runner_sample.boom()
        """,
        lock=lock_of(wheel),
        files={"helper/part.py": b"VALUE = 7"},
        variables={"GREETING": "a b\n$c=é"},
    )
    assert run.stdout == "7 a b\n$c=é ''\n"
    assert '/work/repro.py", line 5' in run.stderr
    assert "/env/lib/python3.11/site-packages/runner_sample/__init__.py" in run.stderr
    assert run.stderr.endswith("ValueError: é\n")
    assert 50 * MB < run.peak_memory < 100 * MB
    assert run.facts["sandbox"] == bench.kind
    assert run.facts["python"].startswith("3.11.")
    assert run.facts["os"]


def test_a_shell_script_finds_python_and_console_scripts(bench, tmp_path):
    entry_points = {
        "runner_tool-1.0.dist-info/entry_points.txt": "[console_scripts]\nhi=runner_tool:hi"
    }
    wheel = build_wheel(tmp_path, "runner-tool", "1.0", "def hi(): print('hi')", files=entry_points)
    script = "hi && python -c 'import runner_tool; print(1)' && yes | head -1 && ./own.sh"
    said = bench.output(
        script,
        language=Language.SHELL,
        lock=lock_of(wheel),
        files={"own.sh": b"#!/bin/sh\necho own"},
        variables={"PATH": "/nowhere"},
    )
    assert said.split() == ["hi", "1", "y", "own"]


def test_what_libraries_expect_of_a_machine_works(bench):
    script = """
        import getpass, multiprocessing, os, pathlib, pwd, socket, ssl, tempfile
        server = socket.create_server((socket.gethostbyname("localhost"), 0))
        socket.create_connection(server.getsockname()).close()
        with multiprocessing.Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
        (pathlib.Path.home() / "file").touch()
        tempfile.mkstemp(), getpass.getuser(), pwd.getpwuid(os.getuid())
    """
    assert bench.output(script) == "[1, 2]"


def test_children_that_outlive_the_script_are_ended(bench, word):
    script = f"""
        import subprocess, sys
        child = "import time; print(flush=True); time.sleep(600)"
        command = [sys.executable, "-c", child, "{word}"]
        assert subprocess.Popen(command, start_new_session=True, stdout=-1).stdout.readline()
    """
    assert bench.run(script).exit_code == 0
    assert not processes_with(word)


def test_only_regular_files_that_match_are_collected(bench):
    run = bench.run(
        """
        import os
        os.makedirs("out/deeper"); os.mkdir("other")
        open("out/big.whl", "wb").write(b"ab" * 1_500_000)
        for name in ["out/empty.whl", "out/no.txt", "out/deeper/no.whl", "other/no.whl"]:
            open(name, "w")
        os.symlink("/etc/passwd", "out/link.whl"); os.mkfifo("out/pipe.whl")
        os.symlink("other", "outside")
        """,
        collect="out*/*.whl",
    )
    assert run.collected == {"out/big.whl": b"ab" * 1_500_000, "out/empty.whl": b""}


@pytest.mark.parametrize(
    "more",
    [
        {"files": {"../up": b""}},
        {"files": {"/etc/x": b""}},
        {"files": {"a": b"", "a/b": b""}},
        {"files": {"repro.py/b": b""}},
        {"variables": {"A=B": "c"}},
        {"variables": {"A": "\0"}},
        {"base": Base(image="debian:bookworm")},
        {"gpus": 64},
    ],
    ids=repr,
)
def test_an_impossible_task_is_unrunnable(make_bench, more):
    assert make_bench("none").run(**more).obstacle is Obstacle.UNRUNNABLE


def test_a_bad_name_writes_nothing_and_spoils_no_build_that_other_tasks_share(bench, tmp_path):
    files = {str(tmp_path / "outside"): b""}
    assert bench.prepare(files=files) is None
    assert bench.run(files=files).obstacle is Obstacle.UNRUNNABLE
    assert bench.output("import os; print(os.listdir())") == "['repro.py']"
    assert not (tmp_path / "outside").exists()


def test_no_task_can_ask_for_the_sandbox_none(make_bench, tmp_path):
    bench = make_bench("bubblewrap")
    bench.kind = SandboxKind.NONE
    assert bench.run(f"open('{tmp_path}/proof', 'w')").obstacle is Obstacle.UNRUNNABLE
    assert not (tmp_path / "proof").exists()


def test_a_machine_without_glibc_has_no_sandbox_and_says_why(make_bench, monkeypatch):
    def unknown(name):
        raise ValueError("unrecognized configuration name")

    monkeypatch.setattr("os.confstr", unknown)
    runner = make_bench("bubblewrap").executor.describe()
    assert not runner.sandboxes
    assert "need Linux" in runner.missing_sandboxes[SandboxKind.BUBBLEWRAP]


@pytest.mark.parametrize("size", [1, 3, 8, 100])
def test_frames_are_found_however_the_stream_is_cut(size):
    stream = b"\1\0\0\0\0\0\0\2ab" + b"\2\0\0\0\0\0\0\0" + b"\4\0\0\0\0\0\1\0" + b"c" * 256
    frames = FrameSplitter()
    found = [f for at in range(0, len(stream), size) for f in frames.split(stream[at : at + size])]
    assert found == [(1, b"ab"), (2, b""), (4, b"c" * 256)]


@pytest.mark.bubblewrap
def test_under_ubuntus_apparmor_only_the_systems_bubblewrap_is_of_use(
    make_bench, own_cache, tmp_path, monkeypatch
):
    working = bubblewrap.system_bubblewrap() or next(own_cache.glob("tools/*/root/bin/bwrap"))
    (tmp_path / "switch").write_text("1\n")
    refusal = "echo --size; test $1 = --help || ! echo setting up uid map: Permission denied >&2"
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{refusal}\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr(bubblewrap, "_ALLOWED_BY_APPARMOR", str(tmp_path / "missing"))
    [advice] = make_bench("bubblewrap").executor.describe().missing_sandboxes.values()
    assert "uid map" in advice and "bwrap-userns-restrict" in advice and "sysctl" not in advice
    monkeypatch.setattr(bubblewrap, "_ALLOWED_BY_APPARMOR", str(working))
    assert make_bench("bubblewrap").output("print(1)") == "1"


@pytest.mark.bubblewrap
def test_a_script_that_is_killed_for_the_machines_memory_is_lost(
    make_bench, own_cache, monkeypatch
):
    """The script itself plays the kernel, and counts its kill in a stand-in for /proc/vmstat."""

    def with_stand_in(name):
        return guest_program(name).replace(b"/proc/vmstat", b"/work/vmstat")

    monkeypatch.setattr(supervisor_request, "guest_program", with_stand_in)
    bench, killed = make_bench("bubblewrap", own_cache), "import os; os.kill(os.getpid(), 9)"
    assert bench.run(killed).signal == "SIGKILL"
    lost = bench.run(f"print('oom_kill 1', file=open('vmstat', 'w'), flush=True); {killed}")
    assert lost.obstacle == "lost" and "machine ran out of memory" in lost.reason
