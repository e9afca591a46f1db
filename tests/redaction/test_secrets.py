"""What counts as a secret, and what takes its place. Every secret here is made up."""

import ast
import base64
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectrix.bundled import examples
from bisectrix.inputs.options import parse_request
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.requests import redact
from bisectrix.redaction.stand_ins import StandIns
from bisectrix.settings import Settings

KEY = "q7Lm2Vx9Rt4Kp8Wn3Bc6"
# Joined here, so that a scanner does not take this file for a leak.
HF = "hf" + "_" + "qLmVxRtKpWnBcHdJsFgYaEuTiOkNbMvCxQ"
GITHUB = "ghp" + "_" + (KEY * 2)[:36]
AWS = "AKIA" + "Q7LM2VX9RT4KP8WN"

# A text, in which <> marks the secret.
SECRETS = [
    f"export PGPASSWORD=<{KEY}>",
    "PGPASSWORD=<swordfish> psql -c 'select 1'",
    "DB_PASS='<p@ss w0rd!>'",
    "DB_PASS=<20240117>",
    f"set OPENAI_APIKEY=<{KEY}>\r\n",
    f'$env:GITHUB_PAT = "<{KEY}>"',
    f"%env HF_TOKEN=<{KEY}>",
    f"%env HF_TOKEN <{KEY}>",
    f"os.environ['WANDB_API_KEY'] = '<{KEY}>'",
    f"os.environ.setdefault('MY_TOKEN', '<{KEY}>')",
    f'subprocess.run("export HF_TOKEN=\\"<{KEY}>\\" && ls", shell=True)',
    f'HF_TOKEN="${{HF_TOKEN:-<{KEY}>}}"',
    f"api_key: str = \u201c<{KEY}>\u201d",
    f'KEY = b"<{KEY}>"',
    f'client = Client(\n    apiKey=(\n        "<{KEY}>"\n    )\n)',
    f'{{"client_secret": "<{KEY}>"}}',
    'connect("host=db user=me password=<swordfish> port=1")',
    'assert settings.password == "<swordfish>"',
    f"tool login --token <{KEY}> --quiet",
    "DATABASE_URL=postgresql://me:<s3cr@t%2Fpw>@db/main",
    f"pip install -i https://me:<{KEY}>@index.test/simple toy",
    f"pip install -i https://index.test/<{KEY}>/simple toy",
    f"git clone https://<{KEY}>@forge.test/a/b",
    f"get('https://api.test/v1?page=2&access_token=<{KEY}>&x=1')",
    f"headers = {{'Authorization': 'Bearer <{KEY}>'}}",
    "get(url, auth=('me', '<swordfish>'))",
    "curl -u me:<swordfish> https://api.test",
    "machine api.test\n  login me\n  password <swordfish>",
    f"login('<{HF}>')",
    f"# mine: <{GITHUB}>",
    f"Session('<{AWS}>')",
    f"-----BEGIN RSA PRIVATE KEY-----\r\n  <{KEY * 3}>\r\n-----END RSA PRIVATE KEY-----",
    f"decode('eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.<{KEY}>')",
]
NO_SECRETS = [
    'tokenizer.pad_token = "[PAD]"; t = Tok(eos_token="endoftext1234", token="hello")',
    'PAD_TOKEN = "padding_symbol"\nEOS_TOKEN=50256\nMAX_TOKENS=100\nSORT_KEY = "timestamp"',
    'key = "model.layers.10.self_attn.q_proj.weight"\nsorted(x, key=len)',
    'text.str.contains(pat="a1b2.*c")\nPAT = r"\\d+x1234"\nfirst_pass = "forward"',
    "def f(secret1, my_pw2: str):\n    connect(password=secret1, passwd=my_pw2)",
    "pw123456 = input()\nPASSWORD=pw123456\nconnect(password=config.password, token=get())",
    "class User(Model):\n    password: SecretStr\n    secret: bytes = None",
    'api_key = os.environ["OPENAI_API_KEY"]\nf(password=None, use_auth_token=True)',
    'token = "hf_xxxxxxxxxxxxxxxxxxxx"; api_key = "YOUR_API_KEY"; password = "<password>"',
    'export HF_TOKEN=$MY_TOKEN\nurl = f"postgresql://{user}:{password}@db"',
    'jwt.encode({}, "secret"); password = "password"; PWD=/srv/app',
    'raise ValueError("Invalid token: unexpected")\nerrors = {"password": "This is required."}',
    'fields = ("password", "username"); secret = 1234 + x; vocab = {"password": 12345}',
    "pip install -i https://index.test/artifactory/api/pypi/pypi-remote/simple toy",
    "sha = '9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08'",
    f"data = b64decode('{base64.b64encode(bytes(range(256))).decode()}')",
]


def redacted(script="pass", attached=None, **options):
    return redact(parse_request({"script": script, **options}), attached or {})


@pytest.mark.parametrize("marked", SECRETS)
def test_a_secret_gives_way_to_a_stand_in_of_its_shape(marked):
    before, secret, after = re.split("[<>]", marked)
    first = redacted(files={"a.txt": before + secret + after})
    text = first.request.files["a.txt"]
    stand_in = text.removeprefix(before).removesuffix(after)
    assert secret not in text and len(stand_in) == len(secret)
    assert re.sub(r"[^\W_]", "x", stand_in) == re.sub(r"[^\W_]", "x", secret)
    assert first.request.replaced_secrets and secret not in str(first.notes)
    assert redact(first.request, {}).request == first.request


@pytest.mark.parametrize("script", NO_SECRETS)
def test_ordinary_code_is_left_alone(script):
    assert redacted(script).notes == []


def test_no_bundled_example_is_changed():
    assert [one.name for one in examples() if redacted(**one.options).notes] == []


def test_one_secret_has_one_stand_in_everywhere_and_two_have_two():
    other = KEY.replace("q", "w")
    found = redacted(
        f"assert check('{KEY}') != '{other}'",
        env={"HF_TOKEN": KEY},
        axes={"env.DB_PASS": [KEY, other]},
        title=f"It refuses {KEY}",
        expect=f"bad {KEY}",
        binary_files={"a.bin": base64.b64encode(f"\ufeff{KEY}".encode("utf-16-le")).decode()},
    ).request
    one, two = found.axes["env.DB_PASS"]
    assert len({one, two, KEY, other}) == 4
    assert found.script == f"assert check('{one}') != '{two}'\n"
    assert (found.env["HF_TOKEN"], found.title, found.expect) == (
        one,
        f"It refuses {one}",
        f"bad {one}",
    )
    assert base64.b64decode(found.binary_files["a.bin"]).decode("utf-16") == one


def test_a_password_that_is_a_word_does_not_rename_code():
    found = redacted("connect(password='cursor').cursor(); assert x == 'cursor'").request
    assert found.script == "connect(password='zzzzzz').cursor(); assert x == 'zzzzzz'\n"


def test_only_a_secret_in_what_runs_is_listed():
    outside = redacted(title=f"With {HF}", source_url=f"https://a.test/?token={KEY}")
    assert outside.notes and outside.request.replaced_secrets == []
    inside = redacted(f"import a\nTOKEN = '{HF}'", env={"DB_PASS": KEY}).request
    assert inside.replaced_secrets == ["TOKEN in line 2 of the script", "the variable DB_PASS"]


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("import os; os.environ", []),
        ("from dotenv import load_dotenv", [".env"]),
        ("import netrc", [".netrc"]),
        ("open('.env'), open('.netrc')", [".env", ".netrc"]),
    ],
)
def test_a_file_of_credentials_stays_only_if_a_script_reads_it(script, kept):
    files = {".env": f"DEBUG=true\r\nSERVICE={KEY}\r\n", ".netrc": "machine a password swordfish"}
    found = redacted(script, files=files | {".gitignore": ".env\n.netrc\n"})
    assert list(found.request.files) == [*kept, ".gitignore"]
    assert not re.search(f"{KEY}|swordfish", str(found.request))
    assert bool(found.request.replaced_secrets) == bool(kept)
    assert "DEBUG=true\r\n" in found.request.files.get(".env", "DEBUG=true\r\n")


def test_an_attachment_changes_only_where_its_secret_is(tmp_path):
    contents = {"log": b"caf\xe9\r\npassword=" + KEY.encode(), "data": b"\0" + KEY.encode()}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    paths = {name: tmp_path / name for name in contents}
    found = redacted(attached=paths, attachments=dict.fromkeys(contents, "0" * 64))
    assert found.attachments == {"log": b"caf\xe9\r\npassword=z9Zz9Zz9Zz9Zz9Zz9Zz9"}
    assert found.request.attachments.keys() == contents.keys()


@pytest.mark.parametrize("content", [b"\0binary", b"text", HF.encode()])
@pytest.mark.parametrize("kind", ["files", "binary_files", "attachments"])
def test_a_secret_in_a_files_name_changes_as_it_does_in_the_script(kind, content, tmp_path):
    name, path = f"data/{HF}.bin", tmp_path / "upload"
    path.write_bytes(content)
    stored = {"files": content.decode().strip("\0"), "binary_files": base64.b64encode(content)}
    options = {kind: {name: stored.get(kind, "0" * 64)}}
    attached = {name: path} if kind == "attachments" else {}
    found = redacted(f"open({name!r})", attached, **options)
    [new] = found.request.file_names
    assert found.request.script == f"open({new!r})\n"
    assert set(found.attachments) <= {new}
    assert HF not in str(found)
    unnamed = redacted("pass", attached, **options)
    assert unnamed.request.replaced_secrets == ["a file's name"]
    assert HF not in str(unnamed)


def test_the_note_on_a_file_that_is_left_out_has_no_secret():
    found = redacted(files={f".aws/{AWS}.csv": "region"})
    assert found.request.files == {} and ".aws/" in found.notes[0] and AWS not in found.notes[0]


@given(st.text(min_size=4, max_size=30).filter(lambda text: "\0" not in text))
def test_a_script_still_compiles_with_a_stand_in(secret):
    script = redacted(f"password = {secret!r}").request.script
    assert len(ast.literal_eval(script.partition(" = ")[2])) == len(secret)


def test_a_hexadecimal_key_stays_one():
    assert len(bytes.fromhex(StandIns().add("0a1b2c3d4e5f"))) == 6


@pytest.mark.parametrize(
    "index",
    [
        f"https://mirror.test/{KEY}/simple",
        f"https://mirror.test/{KEY}/me/",
        f"https://me:{KEY}@mirror.test",
    ],
)
def test_an_index_loses_its_token_for_the_operator_and_its_address_for_a_thread(index):
    addresses = Addresses(Settings(index=index))
    message = f"Cannot reach {index.rstrip('/')}/toy/: 503. mirror.test did not answer."
    assert KEY not in addresses.without_credentials(message)
    assert "https://mirror.test/" in addresses.without_credentials(message)
    assert not re.search(f"{KEY}|mirror", addresses.hidden(message))
