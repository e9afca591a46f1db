"""Holds what a form had, between its POST and the page that the POST redirects to.

Drafts are in memory only, so a restart forgets them. A page that is open still has its values.
"""

import secrets
import threading
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from bisectrix.model.errors import BadInput
from bisectrix.redaction.stand_ins import without_secrets

LIFE_SECONDS = 3600
_MOST_CHARACTERS = 32 << 20
_LEAST_SIZE = 4096  # what even an empty draft counts as, so that their number is bounded too


@dataclass(frozen=True)
class Draft:
    fields: dict[str, str] = field(default_factory=dict)
    # What the page had put into the fields by itself. Only what differs from it was typed.
    filled_in: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by field
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each, by its name


class Drafts:
    """A draft opens only in the browser that sent it, and only with the token that sent it.

    One that was sent while signed out has no token's name, and opens once that browser signs in.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Two stores, so that visitors cannot push out the drafts of those who are signed in.
        self._stores = [
            TTLCache[tuple[str, str, str], Draft](_MOST_CHARACTERS, LIFE_SECONDS, getsizeof=_size)
            for _ in range(2)
        ]

    def keep(self, browser: str, name: str, draft: Draft) -> str:
        """Gives its id. Its secrets are replaced with stand-ins, as a job's are."""
        if _size(draft) > _MOST_CHARACTERS // 4:
            raise BadInput("The form has too much text. Go back, and attach it as a file.")
        draft = replace(without_secrets(replace(draft, files={})), files=draft.files)
        draft_id = secrets.token_hex(8)
        with self._lock:
            self._stores[bool(name)][browser, name, draft_id] = draft
        return draft_id

    def get(self, browser: str, name: str, draft_id: str) -> Draft | None:
        with self._lock:
            of_visitor = self._stores[False].get((browser, "", draft_id))
            return self._stores[True].get((browser, name, draft_id), of_visitor)

    def forget(self, browser: str) -> None:
        with self._lock:
            for store in self._stores:
                for key in [key for key in store if key[0] == browser]:
                    store.pop(key, None)


def _size(draft: Draft) -> int:
    parts = (draft.fields, draft.filled_in, draft.errors, draft.files)
    size = sum(len(name) + len(text) for part in parts for name, text in part.items())
    return _LEAST_SIZE + size
