"""Add today's public names to tests/compatibility/interface.txt. None is ever taken out."""

import sys
import tempfile
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from bisectrix.model.extraction import Extraction  # noqa: E402
from bisectrix.settings import Settings  # noqa: E402
from scripts.write_references import all_commands  # noqa: E402
from tests.support.service import Service  # noqa: E402

SNAPSHOT = ROOT / "tests/compatibility/interface.txt"


def released_names():
    return set(SNAPSHOT.read_text().splitlines())


def present_names():
    with tempfile.TemporaryDirectory() as folder:
        home, cache = Path(folder, "home"), Path(folder, "cache")
        with Service(home, cache, sandbox="bubblewrap") as service:
            schema = httpx.get(f"{service.url}/openapi.json", trust_env=False).json()
    return {
        *command_names(),
        *rest_names(schema),
        *(f"setting {name}" for name in Settings.model_fields),
        *(
            f"extract .{name}"
            for name, field in Extraction.model_fields.items()
            if not field.exclude
        ),
    }


def command_names():
    for path, command in all_commands():
        yield path
        options = (one for one in command.params if one.param_type_name == "option")
        yield from (f"{path} {flag}" for option in options for flag in option.opts)


def rest_names(schema):
    """Each route with its parameters and models, and each model's fields and values."""
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route
            yield from (
                f"{route} {one['in']} {one['name']}" for one in operation.get("parameters", ())
            )
            for part, body in [
                ("takes", operation.get("requestBody", {})),
                *operation["responses"].items(),
            ]:
                if not part.startswith(("4", "5")):
                    for kind, content in body.get("content", {}).items():
                        shapes = types(content.get("schema", {})) or [kind]
                        yield from (f"{route} {part} {shape}" for shape in shapes)
    for model, shape in schema["components"]["schemas"].items():
        yield from (f"{model} = {value}" for value in shape.get("enum", ()))
        for field, inner in shape.get("properties", {}).items():
            yield from (f"{model}.{field} {kind}" for kind in types(inner) or ["any"])


def types(shape):
    if "$ref" in shape:
        return [shape["$ref"].rpartition("/")[2]]
    if "anyOf" in shape:
        return [kind for one in shape["anyOf"] for kind in types(one) if kind != "null"]
    if "items" in shape:
        return [f"[{kind}]" for kind in types(shape["items"])]
    return [*map(repr, shape.get("enum", ())), *([shape["type"]] if "type" in shape else [])]


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{name}\n" for name in sorted(released_names() | present_names())))
