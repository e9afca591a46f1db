"""Files as people save them."""

import pytest

from bisectrix.inputs.files import decode, language_of
from bisectrix.model.errors import BadInput
from tests.support.notebooks import zipped

TEXT = "name = 'caf\u00e9'\nprint(name)\n"
SAVED = {
    "utf-8": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "converted twice": TEXT.replace("\n", "\r\r\n").encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
    "windows-1252": TEXT.encode("cp1252"),
    "end-of-file mark": TEXT.encode() + b"\x1a",
}


@pytest.mark.parametrize("how", SAVED)
def test_decode(how):
    assert decode(SAVED[how], "a.py") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["caf\u00e9", "s = '\u00b0\u2026'\n", "\x1b[31mE\x1b[0m \u00e9\n"])
def test_short_or_odd_text_is_not_taken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding), "a.py") == text


@pytest.mark.parametrize("encoding", ["cp1251", "gbk", "utf-8", "utf-16"])
def test_a_file_that_is_assumed_to_be_windows_1252_is_named(encoding, as_script, as_report, caplog):
    data = "import a\na.f('\u0434\u0430')\n".encode(encoding)
    is_assumed = not encoding.startswith("utf")
    requests = [
        as_script("a.py", data),
        as_script("a.zip", zipped({"repro.py": "import a", "lib/a.py": data})),
        as_report("It fails.", {"a.py": data}),
    ]
    assert [request.not_utf8 for request in requests] == [["a.py"] * is_assumed] * 3
    decode(data, "report.md")
    assert ["read as Windows-1252" in line for line in caplog.messages] == [True] * is_assumed


def test_a_coding_line_left_behind_in_utf8_is_ignored():
    text = "# coding: gbk\nprint('\u00d7\u00f7')\n"
    assert decode(text.encode(), "a.py") == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x7fELF\x02\x01\x01\0\0\0" + bytes(range(256)), "a.py is not a text file"),
        (b"print(1)\0\n", "a.py is not a text file"),
        (TEXT.encode("utf-16-be"), "rare encoding. Save it as UTF-8"),
        ("# coding: koi8-r\n\u0434".encode("koi8-r"), "a.py is in the encoding koi8-r"),
        ("print('\u3053\u3093\u306b\u3061\u306f\u3002')".encode("shift_jis"), "rare encoding"),
        (b"#" * (1 << 20) + b"\n", "a.py is over 1 MB"),
    ],
    ids=["binary", "one NUL", "no byte order mark", "a coding line", "not Windows-1252", "large"],
)
def test_refused(data, message):
    with pytest.raises(BadInput, match=message):
        decode(data, "a.py")


@pytest.mark.parametrize(
    ("name", "language"),
    [("a.py", "python"), ("A.CU", "cuda"), ("a.cu.txt", "cuda"), ("x/a.sh", "shell"), ("a", None)],
)
def test_language_of(name, language):
    assert language_of(name) == language
