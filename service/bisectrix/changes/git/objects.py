"""Reads the trees and the files of commits."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from bisectrix.changes.git.command import Git, GitFailed

Tree = dict[str, str]  # each regular file's blob, by path


def tree_of(git: Git, commit: str, paths: Iterable[str] = ()) -> Tree:
    listed = git.run("ls-tree", "-r", "-z", commit, "--", *paths).decode(errors="replace")
    entries = (line.partition("\t") for line in listed.split("\0"))
    return {path: about.split()[2] for about, _, path in entries if about.startswith("100")}


def read_blobs(git: Git, hashes: Iterable[str]) -> dict[str, bytes]:
    wanted = list(dict.fromkeys(hashes))
    git.fetch_blobs(wanted)
    output = git.run("cat-file", "--batch", stdin="".join(f"{x}\n" for x in wanted).encode())
    found, start = {}, 0
    for name in wanted:
        end = output.index(b"\n", start) + 1
        if not (size := output[start:end].split()[-1]).isdigit():
            raise GitFailed("The repository lacks some of its files. Give a complete clone.")
        found[name] = output[end : end + int(size)]
        start = end + int(size) + 1
    return found


def patches(git: Git, revisions: Sequence[str], paths: Sequence[str]) -> dict[str, str]:
    """Each commit's message and its changed lines in these paths, the newest commit first."""
    log = ("log", "--no-merges", "--no-renames", *revisions)
    changes = git.text(*log, "--raw", "--no-abbrev", "--format=", "--", *paths)
    git.fetch_blobs(re.findall(r" (?!0{40})([0-9a-f]{40})(?= )", changes))
    form = ("--patch", "--unified=0", "--format=%x00%H %B")
    entries = git.run(*log, *form, "--", *paths, most_output=128 << 20).decode(errors="replace")
    return {one[:40]: one[41:] for one in entries.split("\0") if re.match("[0-9a-f]{40} ", one)}


def blob_name(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
