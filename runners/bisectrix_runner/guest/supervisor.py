"""Process 1 of a sandbox: starts the script, watches its limits and reports how it ended.

The script cannot signal process 1, nor reach its descriptors, so it cannot forge the report.
Every import here is paid for by every run.
"""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import resource
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    # At run time that file's text stands in front of this one's, which spares an import.
    from bisectrix_runner.guest.processes import (
        IS_INIT,
        ContextWatch,
        Delay,
        clock,
        descendants,
        kill_descendants,
        last_pid,
        number_after,
        proportional_memory,
        read,
        resident,
    )

STDOUT, STDERR, FILE, FACT = 1, 2, 3, 4
LIFELINE = 0  # the runner closes it to cancel, or by dying
TICK_SECONDS = 0.025
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38
SECCOMP_MODE_FILTER = 2
BYTES_PER_INODE = 1024
CGROUP = "/sys/fs/cgroup/"
# Where the kernel counts the times that it enforced a limit, under cgroup 2 and cgroup 1.
KERNEL_COUNTERS = {
    "out_of_memory": ("oom_kill", ["memory.events", "memory/memory.oom_control"]),
    "too_many_processes": ("max", ["pids.events", "pids/pids.events"]),
}


def send(kind: int, payload: bytes) -> None:
    frame = bytes([kind, 0, 0, 0]) + len(payload).to_bytes(4, "big") + payload
    while frame:
        frame = frame[os.write(1, frame) :]


def send_fact(name: str, value: object) -> None:
    send(FACT, f"{name}={value}".encode("utf-8", "replace"))


def disk_usage(folder: str) -> int:
    if IS_INIT:
        usage = os.statvfs(folder)
        inodes = max(0, usage.f_files - usage.f_ffree)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + inodes * BYTES_PER_INODE
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.lstat(os.path.join(parent, name)).st_blocks * 512
            except OSError:
                continue
    return total


def kernel_counts() -> "dict[str, int]":
    return {
        ending: sum(number_after(read(CGROUP + name), label + " ") for name in names)
        for ending, (label, names) in KERNEL_COUNTERS.items()
        if IS_INIT
    }


def kills_for_memory() -> int:
    """On the whole machine. Without a cgroup, nothing counts those of one run."""
    return number_after(read("/proc/vmstat"), "oom_kill ")


def time_limit_passed(over: float, limit: float, most_delay: float, delay: Delay) -> "str | None":
    if over > delay.seconds():
        return "timed_out"
    if over <= most_delay:
        return None
    # It cannot wait for ever. Unless a pause took that time, a whole core's worth is enough.
    had_its_chance = over - delay.paused > most_delay / 2 and delay.own_seconds() >= limit
    return "timed_out" if had_its_chance else "starved"


class Supervisor:
    def __init__(self, request: "dict[str, Any]") -> None:
        self.request = request
        self.printed = 0
        self.peak_memory = 0
        # Processes and threads that had ended by each of the last checks. One is not enough:
        # it may fall while a failed script is exiting, with its threads gone already.
        self.ended = [0, 0, 0]
        self.counts = kernel_counts()
        self.kills_for_memory = kills_for_memory()
        self.contexts = ContextWatch(request["has_gpu"])
        self.disk_at_start = self.disk_used()
        self.child_ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake)

    def disk_used(self) -> int:
        return sum(disk_usage(folder) for folder in self.request["writable"])

    def limit_passed(
        self, has_failed: bool, started: int, processes: "dict[int, str]"
    ) -> "str | None":
        request = self.request
        if self.disk_used() - self.disk_at_start > request["disk"]:
            return "out_of_disk"
        for ending, count in kernel_counts().items():
            if count > self.counts[ending]:
                return self.whose_memory_ran_out() if ending == "out_of_memory" else ending
        threads = sum(number_after(status, "Threads:") for status in processes.values())
        if threads > request["processes"] or (has_failed and self.hit_process_rlimit(started)):
            return "too_many_processes"
        self.ended = [*self.ended[1:], started - threads]
        memory = sum(map(resident, processes.values()))
        if memory > request["memory"]:
            memory = sum(proportional_memory(pid, status) for pid, status in processes.items())
        self.peak_memory = max(self.peak_memory, memory)
        if IS_INIT:
            memory = max(memory, disk_usage("/dev/shm"))
        return "out_of_memory" if memory > request["memory"] else None

    def hit_process_rlimit(self, started: int) -> bool:
        """Without a cgroup, nothing counts the refusals of a burst between two checks."""
        if not self.request["most_processes"] or os.path.isdir(CGROUP):
            return False
        return bool(started - self.ended[0] > 2 * self.request["processes"])

    def whose_memory_ran_out(self) -> str:
        """The kernel counts a kill alike when it was the machine that ran out of memory.

        A run that used half its limit is to blame, so a leak gets its verdict on a small machine.
        """
        if number_after(read(CGROUP + "memory.events"), "oom "):
            return "out_of_memory"
        peak = max(
            self.peak_memory, number_after(read(CGROUP + "memory/memory.max_usage_in_bytes"), "")
        )
        return "machine_out_of_memory" if peak < self.request["memory"] // 2 else "out_of_memory"

    def exec_script(self, command: "list[bytes]", stdout: int, stderr: int) -> "NoReturn":
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.setsid()
            # Ignored signals are inherited: Python ignores the first two, nohup and `&` the others.
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGQUIT):
                signal.signal(ignored, signal.SIG_DFL)
            os.execve(self.find(command[0]) or command[0], command, self.request["variables"])
        except OSError as error:
            os.write(2, command[0] + f": {error.strerror}\n".encode())
        finally:
            os._exit(127)

    def find(self, name: bytes) -> "bytes | None":
        folders = [b""] if b"/" in name else self.request["path"].split(b":")
        paths = (os.path.join(folder, name) for folder in folders)
        return next((path for path in paths if os.access(path, os.X_OK)), None)

    def relay(self, pipe: int, pipes: "dict[int, int]") -> None:
        data = os.read(pipe, 1 << 16)
        if data:
            self.printed += len(data)
            send(pipes[pipe], data)
        else:
            del pipes[pipe]
            os.close(pipe)

    def reap_others(self, script: int) -> bool:
        """Whether the script itself has ended."""
        os.read(self.child_ended, 1 << 16)
        while True:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if not ended or ended.si_pid == script:
                return bool(ended)
            os.waitpid(ended.si_pid, 0)

    def reap(self, script: int) -> int:
        _, status, usage = os.wait4(script, 0)
        self.peak_memory = max(self.peak_memory, usage.ru_maxrss << 10)
        return status

    def run(
        self, command: "list[bytes]", seconds: float, most_delay: float
    ) -> "tuple[str, int, float]":
        """The ending, the exit code or signal, and the time taken. Delay does not count towards
        the time-out, up to `most_delay`.
        """
        (stdout, child_stdout), (stderr, child_stderr) = os.pipe(), os.pipe()
        self.delay = delay = Delay()
        began = looked = clock()
        script = os.fork()
        if not script:
            self.exec_script(command, child_stdout, child_stderr)
        os.close(child_stdout)
        os.close(child_stderr)
        pipes = {stdout: STDOUT, stderr: STDERR}
        status, ending, now, next_check = None, None, began, began + TICK_SECONDS
        while status is None and ending is None:
            watched = [LIFELINE, self.child_ended, *pipes]
            wait = min(next_check, self.contexts.due) - now
            ready = select.select(watched, [], [], max(0, wait))[0]
            if LIFELINE in ready:
                sys.exit(1)
            for pipe in pipes.keys() & ready:
                self.relay(pipe, pipes)
            now = clock()
            has_ended = self.child_ended in ready and self.reap_others(script)
            if self.printed > self.request["output"]:
                ending = "too_much_output"
            elif has_ended or now >= next_check:
                cost, started, processes = time.process_time(), last_pid(), descendants()
                delay.look(processes, now - looked, now - next_check)
                self.contexts.look(processes)
                if has_ended:  # reaped only now, since its counts go with it
                    status = self.reap(script)
                elif now - began > seconds:
                    ending = time_limit_passed(now - began - seconds, seconds, most_delay, delay)
                ending = ending or self.limit_passed(bool(status), started, processes)
                # Looking at many processes is slow: keep it to a tenth of the time.
                looked, pause = now, max(TICK_SECONDS, 10 * (time.process_time() - cost))
                next_check = now + pause
            elif now >= self.contexts.due:
                self.contexts.look(self.contexts.started)
        kill_descendants()
        while pipes:
            self.relay(next(iter(pipes)), pipes)
        if ending or status is None:
            return str(ending), 0, now - began
        if self.printed > self.request["output"]:
            return "too_much_output", 0, now - began
        if status == signal.SIGKILL and kills_for_memory() > self.kills_for_memory:
            return self.whose_memory_ran_out(), 0, now - began
        if os.WIFSIGNALED(status):
            return "signalled", os.WTERMSIG(status), now - began
        return "exited", os.WEXITSTATUS(status), now - began


def collect(pattern: str, most_files: int, most_bytes: int) -> None:
    """Nothing else is alive by now, so a file cannot turn into a link after we look at it."""
    import glob

    for path in sorted(glob.glob(pattern)):
        parts = path.split("/")
        is_linked = any(os.path.islink("/".join(parts[: n + 1])) for n in range(len(parts)))
        if is_linked or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            continue
        if not most_files or os.path.getsize(path) > most_bytes:
            send(STDERR, b"\nToo much to bring back; left out: " + os.fsencode(path))
            return
        most_files, most_bytes = most_files - 1, most_bytes - os.path.getsize(path)
        send(FILE, os.fsencode(path) + b"\0")
        with open(path, "rb") as file:
            for chunk in iter(lambda: file.read(1 << 20), b""):
                send(FILE, os.fsencode(path) + b"\0" + chunk)


def protect_self(request: "dict[str, Any]") -> None:
    if request["user"]:
        os.setgroups(request["groups"])
        os.setgid(request["user"])
        os.setuid(request["user"])
    if not request["user"] or number_after(read("/proc/sys/fs/suid_dumpable"), "") == 1:
        import ctypes  # changing the user has the same effect, and is quicker

        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
            sys.exit("the script cannot be kept from gaining privileges")
        if request["seccomp"]:
            rules = ctypes.create_string_buffer(request["seccomp"])
            program = (ctypes.c_size_t * 2)(len(request["seccomp"]) // 8, ctypes.addressof(rules))
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A limit of 1 also stops the kernel from piping a dump to the host's crash handler.
    lower_rlimit(resource.RLIMIT_CORE, 1)
    if request["most_processes"]:
        lower_rlimit(resource.RLIMIT_NPROC, request["most_processes"])


def lower_rlimit(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        request = marshal.loads(file.read())
    protect_self(request)
    os.umask(0o022)
    os.chdir(request["writable"][0])
    os.makedirs(request["home"])
    for name in [*request["files"], *request["links"]]:
        os.makedirs(os.path.dirname(name) or b".", exist_ok=True)
    for name, target in request["links"].items():
        if name not in request["copies"]:
            os.symlink(target, name)
            continue
        with open(target, "rb") as source, open(name, "wb") as copy:
            while os.sendfile(copy.fileno(), source.fileno(), None, 1 << 30):
                pass
    for name, data in request.pop("files").items():
        with open(name, "wb") as copy:
            copy.write(data)
        os.chmod(name, 0o755 if data.startswith(b"#!") else 0o644)
    send_fact(
        "os", read("/etc/os-release").partition("PRETTY_NAME=")[2].split("\n")[0].strip("\"'")
    )
    supervisor = Supervisor(request)
    program = request["steps"][0][0][0]
    if not supervisor.find(program):
        sys.exit(f"{program.decode()} cannot be started in this base")
    try:
        for command, seconds, most_delay in request["steps"]:
            ending, code, taken = supervisor.run(command, seconds, most_delay)
            if (ending, code) != ("exited", 0):
                break
    finally:
        kill_descendants()
    if request["collect"]:
        collect(*request["collect"])
    if request["has_gpu"]:
        send_fact("gpu_used", "yes" if supervisor.contexts.seen else "no")
    send_fact("code", code)
    send_fact("seconds", taken)
    send_fact("delay", supervisor.delay.seconds())
    send_fact("peak_memory", supervisor.peak_memory)
    send_fact("ending", ending)
    os._exit(0)


if __name__ == "__main__":
    main()
