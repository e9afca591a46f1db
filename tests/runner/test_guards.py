"""What a script cannot do, tried on files and servers of the test's own."""

import json
import os
import platform
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import cachetools
import pytest

import bisectrix_runner
from bisectrix_runner.contract import Ending, Limits, Obstacle
from bisectrix_runner.sandboxes import bubblewrap
from bisectrix_runner.sandboxes.supervisor_request import HardLimits
from tests.runner.support import MB, lock_of, processes_with, seed_cache, sleeper, wait_until
from tests.support.wheels import build_wheel

TIGHT = Limits(seconds=60, memory=200 * MB, processes=24, disk=20 * MB, output=MB)
ENDLESS = {
    "memory": ("x = []\nwhile True: x.append(b'x' * 10**6)", Ending.OUT_OF_MEMORY),
    "memory in children": (
        "import os, time\nos.fork(); os.fork()\nx = b'x' * (80 << 20)\ntime.sleep(600)",
        Ending.OUT_OF_MEMORY,
    ),
    "processes": (
        "import os, time\nwhile os.fork(): pass\ntime.sleep(600)",
        Ending.TOO_MANY_PROCESSES,
    ),
    "threads": (
        "import _thread, time\nwhile True: _thread.start_new_thread(time.sleep, (600,))",
        Ending.TOO_MANY_PROCESSES,
    ),
    "output": ("while True: print('x' * 1000)", Ending.TOO_MUCH_OUTPUT),
    "disk": (
        "import tempfile\nf = tempfile.TemporaryFile()\nwhile True: f.write(b'x' * 10**4)",
        Ending.OUT_OF_DISK,
    ),
}


@pytest.mark.parametrize("what", ENDLESS)
def test_endless_use_ends_clearly(bench, what):
    script, ending = ENDLESS[what]
    assert bench.run(script, limits=TIGHT).ending is ending


@pytest.mark.bubblewrap
def test_a_run_that_the_machine_starves_is_lost(make_bench, monkeypatch):
    if not (cgroups := bubblewrap.writable_cgroups()):
        pytest.skip("no cgroup can be made")
    with cgroups.child(HardLimits(memory=100 * MB, processes=100, disk=0)) as machine:
        if "" in machine.folders:
            (machine.folders[""] / "cgroup.subtree_control").write_text("+memory +pids")
        monkeypatch.setattr(bubblewrap, "writable_cgroups", lambda: machine)
        lost = make_bench("bubblewrap").run(ENDLESS["memory"][0], limits=Limits(memory=1000 * MB))
    assert lost.obstacle is Obstacle.LOST
    assert "machine ran out of memory" in lost.reason


@pytest.mark.parametrize(("kernel", "shares"), [("5.4.0-216-generic", True), ("5.14.0", False)])
def test_an_old_kernel_leaves_room_for_the_users_other_threads(monkeypatch, kernel, shares):
    monkeypatch.setattr(platform, "release", lambda: kernel)
    assert (bubblewrap._other_threads_in_rlimit() > 0) is shares


def test_memory_that_workers_share_counts_once(bench):
    script = """
        import os, time
        x = b"x" * (100 << 20)
        os.fork(); os.fork()
        time.sleep(0.3)
    """
    assert bench.run(script, limits=TIGHT).exit_code == 0


def test_other_runs_go_on_and_keep_their_files_to_themselves(bench, word):
    other = bench.start(f"open('/tmp/{word}', 'w'); {sleeper(word)}", files={word: b"secret"})
    wait_until(lambda: processes_with(word))
    assert bench.run(ENDLESS["processes"][0], limits=TIGHT).ending is Ending.TOO_MANY_PROCESSES
    script = """
        from glob import glob
        print(glob("/*/marked-*") + glob("/proc/*/cwd/marked-*"), len(glob("/proc/[0-9]*")))
    """
    assert bench.output(script) == "[] 2"
    assert processes_with(word) and not other.done()


def test_the_host_is_out_of_sight(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    (tmp_path / "token").write_text("hunter2")
    paths = [str(path) for path in (tmp_path / "token", bench.config.cache, Path(__file__))]
    script = f"""
        import glob, os
        seen = str(os.environ)
        for path in glob.glob("/proc/*/environ"):
            try: seen += open(path).read()
            except OSError: pass
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        print("hunter2" in seen, [path for path in {paths} if os.path.exists(path)])
        is_root = 0 in (*os.getresuid(), *os.getgroups())
        print(is_root, int(status["CapPrm"], 16), int(status["NoNewPrivs"]))
        print(glob.glob("/dev/nvidia*"))
    """
    assert bench.output(script).splitlines() == ["False []", "False 0 1", "[]"]


def test_servers_of_the_host_are_out_of_reach(bench, word):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"\0{word}")
        unix.listen()
        script = f"""
            import socket
            print(socket.socket().connect_ex({tcp.getsockname()}) != 0)
            print(socket.socket(socket.AF_UNIX).connect_ex("\\0{word}") != 0)
            print(len(open("/proc/net/route").readlines()[1:]))
        """
        assert bench.output(script).split() == ["True", "True", "0"]


def test_only_the_usual_kinds_of_socket_can_be_made(bench):
    """None is connected. The kernel itself would answer EPERM for a packet socket, say."""
    script = """
        import errno, socket
        for family in range(1, 64):
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                try: socket.socket(family, kind).close()
                except OSError as error:
                    if error.errno == errno.EAFNOSUPPORT: continue
                print(family)
        socket.socketpair(), socket.if_nameindex()
    """
    usual = {socket.AF_UNIX, socket.AF_INET, socket.AF_NETLINK}
    assert set(map(int, bench.output(script).split())) - {socket.AF_INET6} == usual


def test_only_the_temporary_folders_can_be_written(bench, tmp_path):
    wheel = build_wheel(tmp_path, "runner-victim", "1.0")
    script = """
        import errno, os, runner_victim
        module = runner_victim.__file__
        folders = [os.path.dirname(module), "/", "/usr", "/etc", "/dev", "/bisectrix/run"]
        folders += ["/tmp", "/work", "/dev/shm"]
        for path in [module, os.__file__, *(folder + "/new" for folder in folders)]:
            try: open(path, "a"); print(path)
            except OSError: pass
        print(all(os.statvfs(path).f_flag & os.ST_RDONLY for path in [module, os.__file__]))
    """
    said = bench.output(script, lock=lock_of(wheel))
    assert said.split() == ["/tmp/new", "/work/new", "/dev/shm/new", "True"]


def test_a_script_cannot_forge_or_spoil_its_report(bench):
    script = r"""
        import os, resource, signal, time
        for attempt in [
            lambda: open("/proc/1/fd/1", "wb"),
            lambda: open("/proc/1/mem", "rb"),
            lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)),
        ]:
            try: attempt(); print("allowed")
            except PermissionError: pass
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL]:
            os.kill(1, number)
        os.write(1, b"\4\0\0\0\0\0\0\20ending=timed_out")
        time.sleep(0.1)
        raise SystemExit(3)
    """
    run = bench.run(script)
    assert (run.ending, run.exit_code, run.stderr) == (Ending.EXITED, 3, "")
    assert "allowed" not in run.stdout


def test_a_script_neither_inherits_nor_can_take_the_supervisors_connection(bench):
    script = """
        import ctypes, os, stat
        call = ctypes.CDLL(None).syscall
        held = [n for n in range(1024) if os.path.lexists(f"/proc/self/fd/{n}")]
        print(held, any(stat.S_ISSOCK(os.fstat(n).st_mode) for n in held))
        pidfd_open, pidfd_getfd = 434, 438
        print([call(pidfd_getfd, call(pidfd_open, 1, 0), n, 0) for n in held])
    """
    assert bench.output(script).splitlines() == ["[0, 1, 2] False", "[-1, -1, -1]"]


def test_variables_reach_the_script_alone(bench):
    """The loader complains once for each program that it starts with this variable."""
    run = bench.run("", variables={"LD_PRELOAD": "/missing.so", "PYTHONHOME": "/missing"})
    assert run.exit_code == 1
    assert run.stderr.count("/missing.so") == 1


def test_new_user_namespaces_are_refused(bench):
    script = "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))"
    assert bench.output(script) == "-1"


AS_A_PLAIN_USER = """
import json, sys, threading
from pathlib import Path
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import *
from bisectrix_runner.execute import Executor

kind = SandboxKind.BUBBLEWRAP
executor = Executor(RunnerConfig(Path(sys.argv[1]), sandbox=kind))
for script in json.loads(sys.argv[2]):
    task = Task(script, Language.PYTHON, Lock("3.11"), Needs(kind), limits=%r)
    outcome = executor.execute(task, lambda _: None, threading.Event())
    print(outcome if isinstance(outcome, NoRun) else f"{outcome.ending} {outcome.exit_code}")
"""


@pytest.mark.bubblewrap
def test_the_limits_hold_for_a_plain_user_without_cgroups(shared_cache):
    user = 65534 if os.geteuid() == 0 else None
    private = "import os; raise SystemExit(os.access('/proc/1/fd/1', os.W_OK) or os.getuid() == 0)"
    scripts = [private, *(script for script, _ in ENDLESS.values())]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache = seed_cache(shared_cache, folder / "cache")
        for package in (bisectrix_runner, cachetools):  # the checkout may be closed to that user
            shutil.copytree(Path(package.__file__).parent, folder / package.__name__)
        for path in [folder, cache, *cache.glob("*"), *cache.glob("*/*"), *cache.glob("*/*/*")]:
            os.chown(path, user or -1, -1)
        python = next(cache.glob("pythons/*/root/bin/python3"))
        said = subprocess.run(
            [python, "-B", "-c", AS_A_PLAIN_USER % (TIGHT,), cache, json.dumps(scripts)],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": name},
            user=user,
            group=user,
            extra_groups=[] if user else None,
            umask=0o077,
            capture_output=True,
            text=True,
        )
    expected = ["exited 0", *(f"{ending} None" for _, ending in ENDLESS.values())]
    assert said.stdout.splitlines() == expected, said.stderr
