"""Questions that cuda.toml answers, and which CUDA a set of wheels brings along."""

import re
from collections.abc import Iterable

from bisectrix.catalog.files import File, numbers, series
from bisectrix.catalog.rules import CPU, in_range, is_labelled, table

_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit")


def known_versions() -> list[str]:
    return list(table("cuda")["newest_gcc"])


def exists(cuda: str) -> bool:
    known = known_versions()
    return (
        cuda == CPU or cuda in known or not numbers(known[0]) < numbers(cuda) < numbers(known[-1])
    )


def label_of(cuda: str) -> str:
    return cuda if cuda == CPU else "cu" + cuda.replace(".", "")


def newest_gcc(cuda: str) -> int | None:
    newest: int | None = table("cuda")["newest_gcc"].get(cuda)
    return newest


def oldest(cuda: str, what: str) -> str | None:
    """The oldest "driver" or "capability". A newer major needs at least what the last one did."""
    families = table("cuda")["families"]
    earlier = [row[what] for major, row in families.items() if int(major) <= numbers(cuda)[0]]
    return earlier[-1] if earlier else None


def torch_has_kernels(release: str, cuda: str, capability: str) -> bool:
    gpu = numbers(capability)
    rows = table("cuda")["torch_kernels"]
    newest = numbers(rows[-1]["capabilities"][-1])
    for row in rows:
        if in_range(cuda, row["cuda"]) and in_range(release, row.get("releases", "")):
            built = [numbers(each) for each in row["capabilities"]]
            newer_than_table = gpu > newest and newest in built
            return newer_than_table or any(b[0] == gpu[0] and b <= gpu for b in built)
    return True


def brought_by(files: Iterable[File]) -> str | None:
    """The CUDA that these wheels run on whatever the base has, or `cpu` for a CPU build."""
    by_name = {file.name: file for file in files}
    torch = by_name.get("torch")
    labels = (file.parsed.local for name, file in by_name.items() if is_labelled(name))
    label = next(filter(None, labels), "")
    if label == CPU:
        return CPU
    if match := re.fullmatch(r"cu(\d+)(\d)", label):
        return f"{match[1]}.{match[2]}"
    if torch and torch.is_compiled:
        for releases, cuda in table()["torch"]["bundled"].items():
            if in_range(torch.version, releases):
                return str(cuda)
    runtimes = (series(file.version) for name, file in by_name.items() if _RUNTIME.fullmatch(name))
    return max(runtimes, key=numbers, default=None)
