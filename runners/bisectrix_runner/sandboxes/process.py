"""Runs the supervisor as a child of this process."""

import os
import selectors
import signal
import subprocess
from collections.abc import Sequence

from bisectrix_runner.launch import Launch
from bisectrix_runner.obstacles import CancelFlag, LostError
from bisectrix_runner.sandboxes.supervisor_output import WAIT_SECONDS, SupervisorOutput
from bisectrix_runner.sandboxes.supervisor_request import SYSTEM_PATH

_SECONDS_TO_LEAVE = 10


def supervise(
    command: Sequence[str], launch: Launch, cancel: CancelFlag, descriptors: Sequence[int] = ()
) -> SupervisorOutput:
    output = SupervisorOutput(launch)
    with (
        selectors.PollSelector() as selector,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"},
            cwd="/",
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C must cancel the run, not become its result
        ) as process,
    ):
        assert process.stdin and process.stdout and process.stderr
        selector.register(process.stdout, selectors.EVENT_READ, output.feed)
        selector.register(process.stderr, selectors.EVENT_READ, output.sandbox_stderr.extend)

        def receive() -> bool:
            for key, _ in selector.select(WAIT_SECONDS):
                if data := os.read(key.fd, 1 << 16):
                    key.data(data)
                else:
                    selector.unregister(key.fd)
            return bool(selector.get_map())

        try:
            output.follow(receive, cancel)
        finally:
            # On these the supervisor ends everything that it started, and leaves.
            process.stdin.close()
            process.stdout.close()
            if not output.complete:
                _wait_or_kill(process)
    # systemd stops a service by signalling all its processes, so the script's end may be ours.
    if process.returncode == -signal.SIGTERM:
        raise LostError("The sandbox was stopped from outside, as in a shutdown.")
    return output


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(_SECONDS_TO_LEAVE)
    except subprocess.TimeoutExpired:
        process.kill()
