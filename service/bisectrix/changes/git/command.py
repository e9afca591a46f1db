"""Runs the `git` program with none of the user's configuration, and within limits."""

import contextlib
import io
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisectrix.model.errors import Unavailable
from bisectrix_runner.obstacles import CancelFlag, stop_if_cancelled, tail_of

Tree = dict[str, str]  # each regular file's blob, by path

_SECONDS, _MOST_OUTPUT, _MOST_ARCHIVE_BYTES = 120.0, 256 << 20, 64 << 20
_POLL_SECONDS = 0.1
# How this machine reaches the network. Credentials, and any other GIT_ variable, are left out.
_INHERITED = re.compile(
    r"PATH|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH)|(?i:(https?|all|no)_proxy)"
)
_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "none",  # only a fetch names one
    "GIT_NO_REPLACE_OBJECTS": "1",
    "HOME": os.devnull,  # or curl would read .netrc
    "LC_ALL": "C",
}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.followRedirects=false",  # a redirect could lead to a host that is not allowed
    "safe.directory=*",  # it guards against the configuration, which no command here acts on
)


class GitFailed(Unavailable):
    pass


class OtherPackage(GitFailed):
    """The repository does not have that wheel's code."""


class OverLimit(GitFailed):
    """It took too long, or too much room."""


@dataclass(frozen=True)
class Git:
    folder: Path
    cancel: CancelFlag
    variables: Mapping[str, str] = field(default_factory=dict)
    # A clone has the files' names but not their contents. This gets those about to be read.
    fetch_blobs: Callable[[Iterable[str]], None] = lambda _: None

    def text(self, *arguments: str) -> str:
        return self.run(*arguments).decode(errors="replace").strip()

    def run(
        self,
        *arguments: str,
        stdin: Iterable[str] = (),  # its lines
        seconds: float = _SECONDS,
        most_output: int = _MOST_OUTPUT,
        check: Callable[[], None] = lambda: None,
    ) -> bytes:
        """Its output. `check` is called while it runs, and may raise to end it."""
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        inherited = {name: x for name, x in os.environ.items() if _INHERITED.fullmatch(name)}
        deadline = time.monotonic() + seconds
        with contextlib.ExitStack() as stack:
            given, output, errors = (stack.enter_context(tempfile.TemporaryFile()) for _ in "123")
            given.writelines(f"{line}\n".encode() for line in stdin)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", "-C", self.folder, "--no-pager", *settings, *arguments],
                    env={**inherited, **_VARIABLES, **self.variables},
                    stdin=given,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise GitFailed("The git program is not installed.") from None
            stack.callback(_end, process)
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                stop_if_cancelled(self.cancel)
                check()
                if output.tell() + errors.tell() > most_output:
                    raise GitFailed(f"git {arguments[0]} gave over {most_output >> 20} MB.")
                if process.returncode is not None:
                    break
                if time.monotonic() > deadline:
                    raise OverLimit(f"git {arguments[0]} took over {seconds:g} seconds.")
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                message = tail_of(errors.read().decode(errors="replace"), 300)
                raise GitFailed(f"git {arguments[0]}: {message.removeprefix('fatal: ')}")
            return output.read()

    def tree(self, commit: str, paths: Iterable[str] = ()) -> Tree:
        listed = self.run("ls-tree", "-r", "-z", commit, "--", *paths).decode(errors="replace")
        entries = (line.partition("\t") for line in listed.split("\0"))
        return {path: about.split()[2] for about, _, path in entries if about.startswith("100")}

    def blobs(self, hashes: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(hashes))
        self.fetch_blobs(wanted)
        output = io.BytesIO(self.run("cat-file", "--batch", stdin=wanted))
        found = {}
        for name in wanted:
            if not (size := output.readline().split()[-1]).isdigit():
                raise GitFailed("The repository lacks some of its files. Give a complete clone.")
            found[name] = output.read(int(size) + 1)[:-1]
        return found

    def patches(self, revisions: Sequence[str], paths: Sequence[str]) -> dict[str, str]:
        """Each commit's message and its changed lines in these paths, the newest commit first."""
        log = ("log", "--no-merges", "--no-renames", *revisions)
        changes = self.text(*log, "--raw", "--no-abbrev", "--format=", "--", *paths)
        self.fetch_blobs(re.findall(r" (?!0{40})([0-9a-f]{40})(?= )", changes))
        form = ("--patch", "--unified=0", "--format=%x00%H %B")
        text = self.run(*log, *form, "--", *paths, most_output=128 << 20).decode(errors="replace")
        return dict(re.findall(r"\x00([0-9a-f]{40}) ([^\x00]*)", text))

    def archive(self, commit: str) -> bytes:
        """A commit's files, as a source archive."""
        entries = [line.split() for line in self.text("ls-tree", "-r", commit).split("\n") if line]
        if any(kind == "commit" for _, kind, *_ in entries):
            raise GitFailed("The repository has submodules, which are not fetched.")
        self.fetch_blobs(entry[2] for entry in entries)
        packed = ("archive", "--format=tar", "--prefix=source/", commit)
        return self.run(*packed, most_output=_MOST_ARCHIVE_BYTES)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With the helpers that it has started."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
