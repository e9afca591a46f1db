"""Reads the trees and the files of commits."""

import hashlib
from collections.abc import Iterable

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


def blob_name(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
