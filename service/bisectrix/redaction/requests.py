"""Replaces the secrets in a job's request and its files, before any of it is stored."""

import base64
import codecs
import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bisectrix.model.request import FILE_FIELDS, JobRequest
from bisectrix.redaction import names
from bisectrix.redaction.patterns import Found, secrets_in
from bisectrix.redaction.stand_ins import Keys, StandIns, with_strings

# A secret under one of these, at any depth, is part of what runs.
_REPRODUCER = {*FILE_FIELDS, "script", "command", "env", "variables", "axes"}
_MOST_SEARCHED = 16 << 20  # bytes of a job's attachments, the smallest first
_MOST_LISTED, _MOST_TOLD = 100, 8

_CREDENTIALS_FILE = re.compile(
    r"(?i)(?:^|/)(?:(\.env(?:rc)?)(?:\.[\w.-]+)?|[\w.-]+(\.env)|[._](netrc)"
    r"|\.(pgpass|pypirc|npmrc|git-credentials)|(id_(?:rsa|dsa|ecdsa|ed25519))"
    r"|\.(aws|ssh|kube|docker|gnupg)/.+)$"
)
# Packages and commands that look for a .env file without being told to.
_READS_ENV = re.compile(
    r"(?i)dot_?env|(?:read|load)_env|env.file|decouple|environs|dynaconf|flask|litellm|pipenv"
)
_SETTINGS_FILE = re.compile(r"(?i)\.(?:ini|cfg|conf|cnf|ya?ml|properties)$")
_VALUE_IN_CREDENTIALS = re.compile(r"(?m)[=:][ \t]*+[\"']?([^\s\"':]{8,500}+)[\"']?[ \t\r]*+$")
_PGPASS = re.compile(r"(?m)^(?:[^:\n]*+:){4}([^\r\n]++)")


@dataclass(frozen=True)
class Redacted:
    request: JobRequest
    stand_ins: StandIns
    notes: list[str] = field(default_factory=list)  # for the submitter
    attachments: dict[str, bytes] = field(default_factory=dict)  # new contents, by name


def redact(request: JobRequest, attached: Mapping[str, Path]) -> Redacted:
    """The caller stores the new `attachments`, and puts their hashes in the request."""
    contents = {
        "binary_files": {name: base64.b64decode(one) for name, one in request.binary_files.items()},
        "attachments": dict.fromkeys(request.attachments, b"") | _smallest(attached),
    }
    texts = {kind: {name: _text(own[name]) for name in own} for kind, own in contents.items()}
    # Among the other strings, so that one walk covers them all, and every file's name.
    whole, stand_ins, find = request.model_copy(update=texts), StandIns(), functools.cache(_find)
    unread = _unread_credentials(whole)
    stand_ins.learn(whole, find)
    if not stand_ins and not unread:
        return Redacted(request, stand_ins)
    # By secret, its first place: in the reproducer, and elsewhere.
    inside, outside = dict[str, str](), dict[str, str]()

    def replace(text: str, keys: Keys) -> str:
        places = stand_ins.places(text, find(text, keys))
        told = inside if _REPRODUCER.intersection(keys) else outside
        for one in places:
            if len(told) < _MOST_LISTED and (secret := text[one.start : one.end]) not in told:
                told[secret] = stand_ins.masked(_place(text, keys, one))
        return stand_ins.replace(text, places)

    kept, changed = request.without_files(unread), {}
    new = with_strings(kept.model_copy(update={kind: {} for kind in contents}), replace)
    for kind, own in contents.items():
        for name, stored in getattr(kept, kind).items():
            new_name, text = replace(name, (kind,)), replace(texts[kind][name], (kind, name))
            if text != texts[kind][name]:
                data = text.encode(_encoding(own[name]), "surrogateescape")
                if kind == "attachments":
                    changed[new_name] = data
                else:
                    stored = base64.b64encode(data).decode()
            getattr(new, kind)[new_name] = stored
    listed = dict.fromkeys([*request.replaced_secrets, *inside.values()])
    new.replaced_secrets = list(listed)[:_MOST_LISTED]
    notes = _notes(list((outside | inside).values()), stand_ins.masked(unread))
    return Redacted(new, stand_ins, notes, changed)


def _find(text: str, keys: Keys) -> list[Found]:
    if keys == ("replaced_secrets",):
        return []
    name, is_file = keys[-1], len(keys) > 1 and keys[-2] in FILE_FIELDS
    is_credentials = is_file and bool(_CREDENTIALS_FILE.search(name))
    is_settings = is_credentials or (is_file and bool(_SETTINGS_FILE.search(name)))
    # In a regular expression, what follows a name is a pattern.
    found = secrets_in(text, by_name=name != "expect", is_settings=is_settings)
    if is_credentials:  # under whatever name
        is_pgpass = name.endswith("pgpass")
        values = (_PGPASS if is_pgpass else _VALUE_IN_CREDENTIALS).finditer(text)
        random = (one for one in values if is_pgpass or names.looks_random(one[1]))
        found += [Found(*one.span(1)) for one in random if "/" not in one[1] or not found]
    # A variable's value, or a file such as token.txt.
    variable, value = PurePosixPath(name).stem if is_file else name, text.strip()
    is_whole = "\n" not in value and not found and (is_file or name != "key")  # a model's field
    if is_whole and names.is_secret(variable.removeprefix("env."), value):
        found.append(Found(text.index(value), text.index(value) + len(value)))
    return found


def _place(text: str, keys: Keys, found: Found) -> str:
    if len(keys) > 1 and keys[-2] in FILE_FIELDS:
        where = keys[-1]
    elif keys[-1] in FILE_FIELDS:
        return "a file's name"
    elif len(keys) == 2 and keys[0] in ("env", "axes"):
        return f"the variable {keys[1].removeprefix('env.')}"
    elif keys[0] == "reported" and keys[-1] != "script":
        where = "the report"
    else:
        where = f"the {keys[-1]}"
    line = text.count("\n", 0, found.start) + 1
    return f"{found.name} in " * bool(found.name) + f"line {line} of " * ("\n" in text) + where


def _unread_credentials(request: JobRequest) -> list[str]:
    """Files such as .env that came along with a folder, and that nothing in the request names."""
    found = {name: one for name in request.file_names if (one := _CREDENTIALS_FILE.search(name))}
    texts: list[str] = []

    def collect(text: str, keys: Keys) -> str:
        is_name = keys[-1] in FILE_FIELDS
        if not is_name and keys[-1] not in found and not keys[-1].endswith(("ignore", ".md")):
            texts.append(text)
        return text

    if found:
        with_strings(request, collect)
    code = "\n".join(texts)

    def is_read(word: str) -> bool:
        is_named = re.search(rf"(?i)(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z])", code)
        return bool(is_named or (word.lower() == ".env" and _READS_ENV.search(code)))

    words = {name: one[one.lastindex or 0] for name, one in found.items()}
    read = set(filter(is_read, set(words.values())))
    return [n for n, word in words.items() if word not in read and not (found[n][2] and n in code)]


def _notes(places: list[str], unread: list[str]) -> list[str]:
    def listed(items: list[str]) -> str:
        rest = len(items) - _MOST_TOLD
        return "; ".join(items[:_MOST_TOLD]) + f"; and {rest} more" * (rest > 0)

    replaced = (
        "What looked like a secret was replaced with a stand-in of the same shape: "
        f"{listed(list(dict.fromkeys(places)))}."
    )
    left_out = f"Left out, since they may hold secrets and no script names them: {listed(unread)}."
    return [replaced] * bool(places) + [left_out] * bool(unread)


def _smallest(attached: Mapping[str, Path]) -> dict[str, bytes]:
    """The contents of those that may be text, as far as the limit goes."""
    contents, room = {}, _MOST_SEARCHED
    for size, name in sorted((path.stat().st_size, name) for name, path in attached.items()):
        with attached[name].open("rb") as file:
            if size <= room and not _is_binary(start := file.read(1024)):
                contents[name], room = start + file.read(), room - size
    return contents


def _text(data: bytes) -> str:
    """It encodes back to the same bytes. Empty for a binary file."""
    with suppress(UnicodeDecodeError):
        if not _is_binary(data):
            return data.decode(_encoding(data), "surrogateescape")
    return ""


def _is_binary(data: bytes) -> bool:
    return _encoding(data) == "utf-8" and b"\0" in data


def _encoding(data: bytes) -> str:
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}  # as PowerShell's
    return marks.get(data[:2], "utf-8")
