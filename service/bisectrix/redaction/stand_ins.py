"""Replaces each secret with a stand-in of the same shape, the same one wherever it is."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from pydantic import BaseModel

from bisectrix.redaction.patterns import Found, apart, secrets_in

_T = TypeVar("_T")
Keys = tuple[str, ...]  # the fields and keys that lead to a string
Finder = Callable[[str, Keys], list[Found]]

# What tells the kind of a secret, and code may look at. Of a JWT, only the signature is secret.
_PREFIX = re.compile(
    r"hf_|gh[pousr]_|github_pat_|sk-(?:proj-|ant-)?|[rs]k_(?:live|test)_|glpat-|pypi-|xox.-|npm_"
    r"|A[KS]IA|AIza|bx_|SG\.|https://[^/]+/|(?:Bearer|Basic|[Tt]oken) |eyJ[\w=-]+\.[\w=-]+\.(?=.)"
)
_ESCAPE_OR_CHARACTER = re.compile(r"%[2-7][0-9A-Fa-f]|\\[xuU][0-9A-Fa-f]+|\\.|[^\W_]")
_DIGITS, _HEX, _LETTERS = "9876543210", "fedcba", "zyxwvutsrqponmlkjihgfedcba"
_VARIED = 2  # so many of the last characters tell apart two secrets of one shape
_MOST_SOUGHT = 200  # further secrets are replaced only where they are recognised


def with_strings(value: _T, change: Callable[[str, Keys], str], keys: Keys = ()) -> _T:
    """A copy of any nest of models and collections, with each string changed, keys included."""

    def fields(names: Any) -> dict[str, Any]:
        return {name: with_strings(getattr(value, name), change, (*keys, name)) for name in names}

    changed: Any = value
    if isinstance(value, str) and not isinstance(value, Enum):
        changed = change(value, keys)
    elif isinstance(value, BaseModel):
        new = fields(type(value).model_fields)
        changed = value.model_copy(update={k: v for k, v in new.items() if v != getattr(value, k)})
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        own = (one.name for one in dataclasses.fields(value) if one.init)
        changed = dataclasses.replace(value, **fields(own))
    elif isinstance(value, dict):
        changed = {
            with_strings(key, change, keys): with_strings(one, change, (*keys, str(key)))
            for key, one in value.items()
        }
    elif isinstance(value, list | tuple | set | frozenset):
        make = getattr(value, "_make", type(value))
        changed = make(with_strings(one, change, keys) for one in value)
    result: _T = changed
    return result


class StandIns:
    """A stand-in depends only on its secret's shape, so no guess can be tested against it."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._shapes = Counter[str]()
        self._sought: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._known)

    def learn(self, value: object, find: Finder) -> None:
        """All strings are read before any is changed: one may name a secret that another holds."""
        with_strings(value, lambda text, keys: self.replace(text, find(text, keys)))

    def add(self, secret: str) -> str:
        """Gives its stand-in. A stand-in is its own, so a second pass changes nothing."""
        if secret not in self._known:
            shape = _stand_in(secret, 0)
            if _is_stand_in(secret, shape):
                self._known[secret] = secret
            else:
                self._known[secret] = _stand_in(secret, self._shapes[shape])
                self._shapes[shape] += 1
            if len(self._sought) < _MOST_SOUGHT:
                self._sought = sorted([*self._sought, secret], key=len, reverse=True)
        return self._known[secret]

    def places(self, text: str, found: list[Found], *, is_code: bool = True) -> list[Found]:
        """Those `found`, and wherever else a known secret is. In order, and apart."""
        copies = []
        for secret in (one for one in self._sought if one in text):
            pattern = re.escape(secret)
            if is_code and re.fullmatch(r"[A-Za-z_]{1,15}|\d{1,7}|.{1,5}", secret):
                pattern = f"(?<=[\"']){pattern}(?=[\"'])"  # bare, it may be a name or a number
            elif len(secret) < 12:
                pattern = f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
            copies += [Found(*match.span()) for match in re.finditer(pattern, text)]
        return apart([*found, *copies])

    def replace(self, text: str, places: list[Found]) -> str:
        parts, done = [], 0
        for start, end, _ in places:
            parts += [text[done:start], self.add(text[start:end])]
            done = end
        return "".join([*parts, text[done:]]) if places else text

    def masked(self, value: _T) -> _T:
        """For what is only shown, such as a run's output."""

        def mask(text: str, _: Keys) -> str:
            return self.replace(text, self.places(text, [], is_code=False))

        return with_strings(value, mask) if self else value


def without_secrets(value: _T, *, by_name: bool = True) -> _T:
    """For a few texts that are no part of a request, such as a comment or a reason."""

    @functools.cache
    def find(text: str, keys: Keys) -> list[Found]:
        # In a regular expression, what follows a name is a pattern.
        return secrets_in(text, by_name=by_name and keys[-1:] != ("expect",))

    known = StandIns()
    known.learn(value, find)
    return with_strings(value, lambda t, keys: known.replace(t, known.places(t, find(t, keys))))


def _stand_in(secret: str, number: int) -> str:
    """The same length, prefix, signs and escapes, with a digit for a digit and so on."""
    start = prefix.end() if (prefix := _PREFIX.match(secret)) else 0
    letters = _HEX if re.fullmatch("[0-9A-Fa-f-]+", secret[start:]) else _LETTERS
    new, varied = list(secret), 0
    for match in reversed(list(_ESCAPE_OR_CHARACTER.finditer(secret, start))):
        old, at = match[0], match.start()
        if len(old) == 1:
            choices = _DIGITS if old.isdigit() else letters if old.isascii() else "\u017e"
            number, choice = divmod(number, len(choices)) if varied < _VARIED else (0, 0)
            new[at] = choices[choice].upper() if old.isupper() else choices[choice]
            varied += 1
        elif old.startswith("\\"):
            new[at + 2 : match.end()] = "0" * (len(old) - 2)
    return "".join(new)


def _is_stand_in(text: str, shape: str) -> bool:
    ends = [at for at, character in enumerate(text) if character.isalnum()][-_VARIED:]
    differing = {at for at, character in enumerate(text) if character != shape[at]}
    return differing <= set(ends if sum(map(str.isalnum, text)) > _VARIED else ())
