"""Follows the supervisor's output, and makes a Run of it."""

import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from bisectrix_runner.contract import GPU_USED, LEFT_OUT, SEARCHED_FOR, Ending, Run
from bisectrix_runner.launch import Launch
from bisectrix_runner.obstacles import (
    CancelFlag,
    LostError,
    StarvedError,
    stop_if_cancelled,
    tail_of,
)
from bisectrix_runner.sandboxes.step_records import read_steps
from bisectrix_runner.sandboxes.supervisor_request import SYSTEM_PATH

STDOUT, STDERR, FILE, FACT = 1, 2, 3, 4
_WAIT_SECONDS = 0.05  # how soon a cancel is seen
_SECONDS_TO_LEAVE = 10
_GRACE_SECONDS = 120  # for the sandbox to start and end on a loaded machine
# A timed run may be delayed by so many seconds or by this share, as runs differ by that anyway.
_HARMLESS_DELAY, _HARMLESS_SHARE = 0.1, 0.2


class FrameSplitter:
    """Splits a stream into (kind, payload). The supervisor frames its output as Docker does."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def split(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        pending = self._pending
        pending += data
        while len(pending) >= (end := 8 + int.from_bytes(pending[4:8])):
            frame = pending[0], bytes(pending[8:end])
            del pending[:end]
            yield frame


class SupervisorOutput:
    def __init__(self, launch: Launch) -> None:
        self.sandbox_stderr = bytearray()  # the sandbox's own stderr
        self._launch = launch
        self._frames = FrameSplitter()
        self._stdout, self._stderr = bytearray(), bytearray()  # the limit on output bounds them
        self._files: dict[str, bytearray] = {}
        self._facts: dict[str, str] = {}

    @property
    def complete(self) -> bool:
        return "ending" in self._facts

    def follow(
        self, connection: socket.socket, feed: Callable[[bytes], None], cancel: CancelFlag
    ) -> None:
        """Passes what arrives to `feed`, until the result is complete or the stream ends."""
        deadline = time.monotonic() + self._launch.most_seconds + _GRACE_SECONDS
        connection.settimeout(_WAIT_SECONDS)
        while not self.complete:
            with suppress(TimeoutError):
                if not (data := connection.recv(1 << 16)):
                    return
                feed(data)
            stop_if_cancelled(cancel)
            if time.monotonic() > deadline:
                raise LostError("The sandbox stopped answering. Check the machine's load.")

    def feed(self, data: bytes) -> None:
        for kind, payload in self._frames.split(data):
            if kind == STDOUT:
                (self._launch.on_stdout or self._stdout.extend)(payload)
            elif kind == STDERR:
                self._stderr.extend(payload)
            elif kind == FILE:
                path, _, chunk = payload.partition(b"\0")
                self._files.setdefault(path.decode(errors="replace"), bytearray()).extend(chunk)
            elif kind == FACT:
                name, _, value = payload.decode().partition("=")
                self._facts[name] = value

    def run(self, *, out_of_memory: bool = False) -> Run:
        """`out_of_memory` says that the kernel killed something, which may be the supervisor."""
        facts = self._facts
        if not self.complete and not (out_of_memory and "os" in facts):
            message = tail_of(self.sandbox_stderr.decode(errors="replace"))
            message = message or "it was stopped from outside"
            raise LostError(
                f"The sandbox ended without a result: {message}. "
                "If it happens again, run `bisectrix doctor`."
            )
        if facts.get("ending") == "machine_out_of_memory":
            raise LostError(
                "The machine ran out of memory while the run was well within its limit. "
                "Lower BISECTRIX_SLOTS, or give a `--memory` that the machine has."
            )
        seconds, delay = float(facts.get("seconds", 0)), float(facts.get("delay", 0))
        is_spoilt = delay > max(_HARMLESS_DELAY, _HARMLESS_SHARE * (seconds - delay))
        # A time-out is sound even then, since the delay did not count towards it.
        if facts.get("ending") == "starved" or (
            self._launch.is_timed and is_spoilt and facts.get("ending") != Ending.TIMED_OUT
        ):
            raise StarvedError(
                f"The run was paused, or waited for a core, for {delay:.1f} of its "
                f"{seconds:.1f} s, so its time says nothing. Stop other work on the machine, or "
                "lower BISECTRIX_SLOTS."
            )
        ending = Ending(facts.get("ending", Ending.OUT_OF_MEMORY))
        code = int(facts.get("code", 0))
        launch = self._launch
        streams = [stream.decode(errors="replace") for stream in (self._stdout, self._stderr)]
        stdout, stderr, steps = read_steps(streams[0], streams[1], launch.script, launch.search_for)
        if LEFT_OUT in stdout + stderr:
            facts[SEARCHED_FOR] = launch.search_for or ""
        kept = ("os", GPU_USED, SEARCHED_FOR)
        return Run(
            ending,
            exit_code=code if ending is Ending.EXITED else None,
            signal=_signal_name(code) if ending is Ending.SIGNALLED else None,
            stdout=stdout,
            stderr=stderr,
            steps=steps,
            seconds=seconds,
            peak_memory=int(facts.get("peak_memory", 0)) or None,
            facts={name: facts[name] for name in kept if facts.get(name)},
            collected={path: bytes(data) for path, data in self._files.items()},
        )


def supervise(
    command: Sequence[str], launch: Launch, cancel: CancelFlag, descriptors: Sequence[int] = ()
) -> SupervisorOutput:
    """Runs the supervisor as a child of this process.

    The script gets pipes of its own in place of the socket, and cannot reopen a socket by /proc.
    """
    output, (ours, theirs) = SupervisorOutput(launch), socket.socketpair()
    with (
        ours,
        theirs,
        subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"},
            cwd="/",
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C must cancel the run, not become its result
        ) as process,
    ):
        theirs.close()
        try:
            output.follow(ours, output.feed, cancel)
        finally:
            ours.close()  # the supervisor then ends everything that it started, and leaves
            try:
                if not output.complete:
                    output.sandbox_stderr += process.communicate(timeout=_SECONDS_TO_LEAVE)[1]
            except subprocess.TimeoutExpired:
                process.kill()
    # systemd stops a service by signalling all its processes, so the script's end may be ours.
    if process.returncode == -signal.SIGTERM:
        raise LostError("The sandbox was stopped from outside, as in a shutdown.")
    return output


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
