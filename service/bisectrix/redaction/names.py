"""Decides from a variable's name and its value whether the value is a secret."""

import re

KEYWORDS = "pass(?:word|wd|phrase)?|pwd?|secret|token|key|pat|auth(?:orization)?|credentials?|creds"

# These match the end of a name that has been written as lower_snake_case.
_SURE = re.compile(
    r"(?:password|passwd|passphrase|secret|(?:^|_)(?:pwd|credentials?|creds|authorization)"
    r"|(?:api|access|secret|private|priv|account|license|encryption|signing|master|auth)_?key"
    r"|(?:api|access|auth|bearer|refresh|session|secret|bot|hf|hub|github|gh|gitlab|pypi)_?token"
    r"|(?:db|database|pg|sql|smtp|mail|ftp|redis|mongo|user|admin|root|proxy)_?(?:pass|pw)"
    r"|(?:github|gh|gitlab|azure|ado)_?pat)$"
)
# Often something else, as in `pad_token`, `sort_key`, `forward_pass` or a regular expression `pat`.
_POSSIBLE = re.compile(r"(?:token|(?:^|_)(?:key|pass|pw|pat|auth))$")
_NEVER = re.compile(
    r"(?:^|_)(?:(?:pad|eos|bos|unk|sep|cls|mask|start|end|stop|special|image|new|next|max)_token"
    r"|(?:public|pub|primary|foreign|cache|sort|partition)_key)$"
)
_NO_SECRET = re.compile(
    r"""(?x)
      (?:\w+\ )?<.*> | \[.*\] | .*\{\w*[^{}]*\}.* | \$[A-Za-z_]+  # filled in later
    | \$\(.* | %\w+% | %\(.*  # the same, by a shell or a format
    | (?:[a-z]{2,6}[-_])*(?>[xX*.#\u2026]+[-_]?)++  # masked already
    | (?i:(?:\w+[-_\ ])?(?:your|dummy|fake|example|placeholder|redacted)(?:[-_\ ][a-z_\ -]*)?)
    | (?i:true|false|none|null|empty|default|auto|required|include|omit|test|testing|changeme
      |pass|passwd|password|secret|token|admin|root|user|postgres|guest|tiger|bearer|basic)\ ?
    | [A-Z]+(?:_[A-Z]+)+  # another variable's name
    | (?:~|\.\.?|/(?:home|Users|root|etc|run|var|tmp|opt|usr|mnt|work|path))/.*
    | [\w./-]+\.(?:json|pem|key|txt|ya?ml|toml) | \w+://.*
    """
)
_SHORTEST, _LONGEST = 4, 4096


def is_secret(name: str, value: str) -> bool:
    words = _snake_case(name)
    if not may_be_secret(value) or name == "PWD" or _NEVER.search(words):
        return False
    if _SURE.search(words):
        return not value.endswith((". ", ": ", ".", ":")) or " " not in value  # not a message
    if not _POSSIBLE.search(words) or not re.fullmatch(r"[^\s\\()\[\]|]+", value):
        return False
    if words.endswith("key"):
        return looks_random(value, 12 if name.isupper() else 16)
    return looks_random(value) or (name.isupper() and len(value) >= 8 and not value.isdigit())


def is_surely_for_a_secret(name: str) -> bool:
    return bool(_SURE.search(_snake_case(name)))


def may_be_secret(value: str) -> bool:
    """False for a placeholder, a path, or a password that everyone knows."""
    return _SHORTEST <= len(value) <= _LONGEST and not _NO_SECRET.fullmatch(value[:200])


def looks_random(value: str, length: int = 8) -> bool:
    """Letters mixed with digits. Not a dotted name, such as a layer's."""
    pieces = (piece for piece in value.split(".") if len(piece) >= length)
    return any(
        re.search(r"\d[A-Za-z]|[A-Za-z]\d\d|\d{4}", piece) and re.search("[A-Za-z]", piece)
        for piece in pieces
    )


def _snake_case(name: str) -> str:
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name[-64:])
    return parts.lower().rstrip("0123456789_")
