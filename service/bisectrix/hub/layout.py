"""Places fetched files where old and new libraries look for them. Runs and exports share this."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from packaging.version import Version

from bisectrix.model.hub import MAIN, HubFile, HubSnapshot, kind_and_id
from bisectrix_runner.environments.hub import CACHE, FOLDERS, OLD_TOKENIZERS
from bisectrix_runner.launch import HUB

_NEVER = 2.0**40  # seconds since 1970
# Each had a cache of its own before.
_FIRST_WITH_THE_HUBS_CACHE = {
    "diffusers": "0.14",
    "transformers": "4.22",
    "sentence-transformers": "2.3",
}


def layout(
    snapshots: Sequence[HubSnapshot], beside: Collection[str], versions: Mapping[str, str]
) -> dict[str, HubFile | bytes]:
    """By path under the mount point, for a lock with these `versions`.

    A repository is also a folder beside the script's own files, `beside`, where the cache will not
    do. Only there, since libraries load a folder by other code, which has other bugs.
    """
    is_old = any(
        Version(versions.get(name, first)) < Version(first)
        for name, first in _FIRST_WITH_THE_HUBS_CACHE.items()
    )
    # Without this file, transformers 4.22 to 4.47 warn that they cannot write it.
    files: dict[str, HubFile | bytes] = {f"{CACHE}/version.txt": b"1"}
    for one in snapshots:
        kind, repository = kind_and_id(one.name)
        flat = repository.replace("/", "--")
        others = [other for other in snapshots if (other.name, other.commit) != _identity(one)]
        taken = [*beside, *(kind_and_id(other.name)[1] for other in others)]
        cached = f"{CACHE}/{kind}s--{flat}"
        files |= {f"{cached}/snapshots/{one.commit}/{file.path}": file for file in one.files}
        # A folder ignores `revision`, so a script that compares two revisions gets none.
        if (is_old or one.as_folder) and not any(_overlap(repository, path) for path in taken):
            files |= {f"{FOLDERS}/{flat}/{file.path}": file for file in one.files}
        is_alone = all(other.name != one.name for other in others)
        for revision in {one.revision, *[MAIN] * is_alone}:
            files[f"{cached}/refs/{revision}"] = one.commit.encode()
            files |= _for_old_tokenizers(one, revision, f"{HUB}/{cached}/snapshots/{one.commit}")
    return files


def _identity(snapshot: HubSnapshot) -> tuple[str, str]:
    return snapshot.name, snapshot.commit


def _overlap(first: str, second: str) -> bool:
    one, other = PurePosixPath(first), PurePosixPath(second)
    return one.is_relative_to(other) or other.is_relative_to(one)


def _for_old_tokenizers(
    snapshot: HubSnapshot, revision: str, folder: str
) -> Iterator[tuple[str, bytes]]:
    """Before 0.14 it had no offline mode, but it trusted a record that had not expired.

    The record is that of the Rust crate cached-path, named by the hash of the file's address.
    """
    if any(file.path == "tokenizer.json" for file in snapshot.files):
        address = f"https://huggingface.co/{snapshot.name}/resolve/{revision}/tokenizer.json"
        path = f"{OLD_TOKENIZERS}/{hashlib.sha256(address.encode()).hexdigest()}.pinned.meta"
        record = {
            "resource": address,
            "resource_path": f"{folder}/tokenizer.json",
            "meta_path": f"{HUB}/{path}",
            "etag": snapshot.commit,
            "expires": _NEVER,
            "creation_time": 0.0,
        }
        yield path, json.dumps(record).encode()
