"""Finds the secrets in a text: by their own form, by their place, or by the name before them.

The text is a stranger's, so every repeat here is bounded or never gives characters back.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from bisectrix.redaction import names

_OPEN, _CLOSE = "\"'\u2018\u201c", "\"'\u2019\u201d"

# Forms that detect-secrets lacks. The last is a token of Bisectrix itself.
_MORE_FORMS = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{32,}|github_pat_\w{22,}|glpat-[\w-]{20,}"
    r"|pypi-[\w-]{50,}|AIza[\w-]{35}|gh[pousr]_[A-Za-z0-9]{30,}|bx_[0-9a-f]{16,})",
    re.ASCII,
)
_UNUSED_DETECTORS = (
    "AzureStorageKeyDetector",  # it takes any long base64 for a key
    "ArtifactoryDetector",  # some texts take it 30 s a megabyte
    *("BasicAuthDetector", "PrivateKeyDetector"),  # the rules below cover more
)
_LONG_WORD = re.compile(r"[^\s\"'`]{20,}+")
_MAY_HAVE_A_FORM = re.compile(
    r"(?!\d{12})(?:\d[A-Za-z0-9]{11}|[A-Za-z0-9]{11}\d)|[A-Z]{20}|[A-Za-z]{30}"
)
_LONGEST_WORD = 2000  # a longer one is data

_PLACES = [
    re.compile(pattern)
    for pattern in (
        rf"://[^\s/:{_CLOSE}]{{0,200}}+:([^\s/{_CLOSE}]{{1,500}})@",  # user:password@host
        r"://([\w.~%+-]{16,500}+):?@",  # token@host
        r"[Bb]earer +((?=[A-Za-z_.-]{0,200}+\d|[\w.-]{20})[\w.~+/=-]{8,4096}+)",
        r"[Aa]uthorization[\"'\]]{0,2} ?[:=] ?[\"']?(?:Basic|[Tt]oken) +([\w.~+/=-]{8,4096}+)",
        r"curl [^\n]{0,200}?(?:-u|--user)[ =][\"']?[^\s:]{1,200}+:([^\s\"']{1,500}+)",
        r"[Aa]uth(?: ?= ?)?\([\"'][^\"'\n]{1,200}+[\"'], ?[\"']([^\"'\n]{1,500}+)[\"']",
        r"login\s++[\w@.-]{1,200}+\s++password\s++(\S{1,500}+)",  # .netrc
        r"://[^\s/]{1,200}+/t/([a-z]{2}-[0-9a-f-]{36})/",  # a conda channel
    )
]
_INDEX_PATH = re.compile(r"://[^\s/]{1,200}+(/[^\s?#\"']{1,300}?)/\+?(?:simple|whl)\b")
_USUAL_FOLDER = re.compile(
    r"(?i)pypi|python|simple|repo|artifact|package|conda|mirror|proxy|remote|public|wheel|torch"
    r"|nightly|project|release|stable|download|hugging"
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----([^-]{20,10000}+)")
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/]{12,}")

_AFTER_A_NAME = re.compile(
    rf"""(?x)
    (?i:{names.KEYWORDS})_?\d{{0,2}}+(?![\w-])
    (?=
      (?P<closed>\\?[{_CLOSE}]\]?)?
      (?P<sign>(?::\ ?[\w\[\]|\ ]{{1,30}}?(?=\ =))?[ \t]{{0,8}}+(?:=>|:-|[:=!]?=|[:,])[ \t]{{0,8}}+
        |[ \t]{{1,8}}+)
      (?:(?:\(\s{{0,40}}+|Secret(?:Str)?\()?[rbfuRBFU]{{0,2}}+
         (?P<quote>\\?(?:\"\"\"|'''|["'])|(?P<curly>[\u2018\u201c]))
         (?P<quoted>(?:\\.|[^\\\n]){{0,4096}}?)(?(curly)[\u2019\u201d]|(?P=quote))
       | (?P<bare>[^\s"'`]{{1,300}}+))
    )"""
)
_MOST_NAMES = 2000  # and one for each 100 characters: a text with more was written to be slow
_NAME = re.compile(r"[\w.-]*+")
_END_OF_BARE = re.compile(r"[;&|]|\\[nr]")
_REST_OF_BARE = re.compile(r"[\w.+/=-]{1,3500}")  # of one that is longer than the pattern reads
_CODE = re.compile(r"[\w.]*+[(\[{]|[-+~*]*(?:0[xob][\da-fA-F_]+|[\d_.]+(?:e-?\d+)?j?)$")
# Where Python code gives a name its value.
_BINDING = re.compile(
    r"(?m)^[ \t]*+(?:(?:async )?(?:import|from|def|class|for|with) .*+|[\w, ()*]++(?=[=:])|\w++,$)"
    r"|\b(?:lambda|for|as) [\w, ]++"
)


class Found(NamedTuple):
    start: int
    end: int
    name: str = ""  # of its variable


def secrets_in(text: str, *, by_name: bool = True, is_settings: bool = False) -> list[Found]:
    """A file of settings has values where code has names."""
    found = [*_by_form(text), *_by_place(text), *(_by_name(text, is_settings) if by_name else ())]
    return apart(one for one in found if names.may_be_secret(text[one.start : one.end]))


def apart(found: Iterable[Found]) -> list[Found]:
    """In order. Of two that overlap, the one that starts first stays, else the longer."""
    kept: list[Found] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end, not one.name)):
        if not kept or one.start >= kept[-1].end:
            kept.append(one)
    return kept


def may_be_a_token(folder: str) -> bool:
    """For a part of an index's path, where some hosts put the token: /TOKEN/simple."""
    is_usual = re.fullmatch(r"[A-Za-z_.+-]+\d?", folder) and _USUAL_FOLDER.search(folder)
    return len(folder) >= 8 and not (is_usual and not re.search("(?i)token|secret", folder))


def _by_form(text: str) -> Iterator[Found]:
    for word in _LONG_WORD.finditer(text):
        if len(word[0]) <= _LONGEST_WORD and _MAY_HAVE_A_FORM.search(word[0]):
            for match in (one for form in _forms() for one in form.finditer(word[0])):
                # A group is the secret within its context, or else only a short prefix.
                start, end = match.span(1 if match.lastindex and len(match[1]) >= 16 else 0)
                if not (word[0][:start][-1:].isalnum() or word[0][end : end + 1].isalnum()):
                    yield Found(word.start() + start, word.start() + end)


@functools.cache
def _forms() -> list[re.Pattern[str]]:
    """Only the library's patterns are used. It would check a secret by sending it to its issuer."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: list[type] = list(get_mapping_from_secret_type_to_class().values())
    used = (one for one in detectors if one.__name__ not in _UNUSED_DETECTORS)
    return [_MORE_FORMS, *(form for one in used for form in getattr(one, "denylist", ()))]


def _by_place(text: str) -> Iterator[Found]:
    for place in _PLACES:
        yield from (Found(*match.span(1)) for match in place.finditer(text))
    for path in _INDEX_PATH.finditer(text):
        folders = re.compile("[^/]+").finditer(text, *path.span(1))
        yield from (Found(*one.span()) for one in folders if may_be_a_token(one[0]))
    for key in _PRIVATE_KEY.finditer(text):
        yield from (Found(*line.span()) for line in _KEY_LINE.finditer(text, *key.span(1)))


def _by_name(text: str, is_settings: bool) -> Iterator[Found]:
    @functools.cache
    def variables() -> set[str]:
        return set(re.findall(r"\w+", " ".join(_BINDING.findall(text))))

    for match in islice(_AFTER_A_NAME.finditer(text), _MOST_NAMES + len(text) // 100):
        before = text[max(0, match.start() - 80) : match.end()].rpartition("\n")[2]
        name = _NAME.findall(before[::-1])[0][::-1]
        before, sign = before.removesuffix(name), match["sign"]
        is_flag = name.startswith("--") or before.endswith(("env ", "ENV ", "?", "&"))
        if sign.strip() == "," and not (name.isupper() and re.search(r"\(.$", before)):
            continue  # of all pairs, only those like getenv("NAME", "default")
        if not sign.strip() and (match["closed"] or not (is_flag or is_settings)):
            continue
        if match["bare"] is None:
            start, end = match.span("quoted")
        else:
            start, end = match.span("bare")
            is_shell = is_flag or (name.isupper() and sign in ("=", ":-"))
            is_whole_line = is_settings and before.strip() in ("", "export")
            if not is_whole_line:
                end = start + len(_END_OF_BARE.split(match["bare"], 1)[0].rstrip(",)]}\\"))
            if not is_settings and not _is_text(text[start:end], name, sign, is_shell):
                continue
            if not is_settings and re.findall(r"^\w*", text[start:end])[0] in variables():
                continue
        if names.is_secret(name, text[start:end]):
            if end == match.end("bare") and (rest := _REST_OF_BARE.match(text, end)):
                end = rest.end()
            yield Found(start, end, name.strip("-"))


def _is_text(value: str, name: str, sign: str, is_shell: bool) -> bool:
    """Whether a value without quotes is itself the secret, rather than code or a word of prose."""
    if value.startswith("-") or (_CODE.match(value) and not (is_shell and value.isdigit())):
        return False
    is_name = re.fullmatch(r"[A-Za-z]*[._][A-Za-z._]*", value)
    is_connection_string = sign == "=" and names.is_surely_for_a_secret(name) and not is_name
    return is_shell or is_connection_string or names.looks_random(value)
