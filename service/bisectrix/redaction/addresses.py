"""Takes the operator's addresses, or only the tokens in them, out of a message."""

import re
from pathlib import Path
from typing import TypeVar

from bisectrix.redaction.patterns import may_be_a_token, secrets_in
from bisectrix.redaction.stand_ins import Keys, with_strings
from bisectrix.settings import Settings
from bisectrix_runner.obstacles import without_credentials

_T = TypeVar("_T")
_SETTINGS = ("index", "torch_index", "conda_channel", "hub_endpoint", "registry_mirror")
_URL = re.compile(r"://\S{1,2000}+")
_PARTS = re.compile(r"(?:\w+://)?(?:[^/]*@)?([^/?#]*)([^?#]*)")
_MESSAGES = {"notes", "operator_notes", "advice", "doing"}  # these never quote a script
_LINKS = {"links", "url", "pull_request_url"}  # to a repository, which may share the index's host


def tokens_in_path(address: str) -> list[str]:
    parts = _PARTS.match(address.strip())
    return list(filter(may_be_a_token, parts[2].split("/"))) if parts and "://" in address else []


class Addresses:
    """Without settings, it knows only the credentials that any address shows by its form."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._tokens: list[str] = []
        self._patterns: dict[str, re.Pattern[str]] = {}  # by setting
        for name in _SETTINGS if settings else ():
            address = getattr(settings, name)
            if address and address != Settings.model_fields[name].default:
                self._tokens += [] if address.startswith("file:") else tokens_in_path(address)
                if pattern := _pattern(self.without_credentials(address.strip()), name):
                    self._patterns[name] = re.compile(pattern)

    def without_credentials(self, value: _T) -> _T:
        """For the operator, who needs to see which address failed."""
        return with_strings(value, lambda text, _: _URL.sub(self._cleaned, text))

    def hidden(self, value: _T) -> _T:
        """For what a comment may quote. Each address gives way to its setting's name: <index>."""

        def hide(text: str, keys: Keys) -> str:
            is_ours = _MESSAGES.intersection(keys[-1:])
            text = _URL.sub(self._cleaned if is_ours else self._without_tokens, text)
            for name, pattern in () if _LINKS.intersection(keys) else self._patterns.items():
                text = pattern.sub(f"<{name}>", text)
            return text

        return with_strings(value, hide)

    def _without_tokens(self, match: re.Match[str]) -> str:
        url = match[0]
        for token in self._tokens:
            url = url.replace(f"/{token}", "/***")
        return url

    def _cleaned(self, match: re.Match[str]) -> str:
        url = without_credentials(self._without_tokens(match))
        for start, end, _ in reversed(secrets_in(url, by_name=False)):
            url = f"{url[:start]}***{url[end:]}"
        return url


def _pattern(address: str, setting: str) -> str | None:
    if setting != "registry_mirror" and (address.startswith("file:") or "://" not in address):
        folder = Path(address.removeprefix("file://")).expanduser().absolute()
        is_telling = setting == "index" and len(folder.parts) > 2  # not one like /tmp
        return rf"(?:file://)?{re.escape(str(folder))}(?![\w-])" if is_telling else None
    host, path = _PARTS.findall(address)[0]
    root = re.escape(host + path.rstrip("/").removesuffix("/simple"))
    whole = rf"(?:\w{{1,10}}://(?:[^\s/@]{{0,500}}@)?|(?<![\w./-])){root}(?![\w-])"
    name = host.partition(":")[0]
    # Some messages name the host alone. A script's own may well name the loopback address.
    is_telling = "." in name and not name.startswith("127.")
    return whole + rf"|(?<![\w./-]){re.escape(name)}(?![\w/-])" * is_telling
