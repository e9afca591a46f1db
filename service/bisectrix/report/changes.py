"""What differs between two locks."""

from dataclasses import dataclass

from bisectrix_runner.contract import Lock


@dataclass(frozen=True)
class Change:
    package: str
    before: str | None
    after: str | None


def dependency_changes(before: Lock, after: Lock) -> list[Change]:
    old, new = ({"python": lock.python, **lock.versions} for lock in (before, after))
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return [Change(name, old.get(name), new.get(name)) for name in names]
