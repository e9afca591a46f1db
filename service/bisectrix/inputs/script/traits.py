"""Reads from a script's text what it needs: its imports, GPUs, compilers and oldest Python."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from bisectrix.inputs.script import shell
from bisectrix.inputs.script.calls import Call, calls_in
from bisectrix.inputs.script.gpus import MAX_GPUS, gpus_used, may_use_gpu, takes_whole_gpu
from bisectrix.inputs.script.hub_calls import hub_uses
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted, holds, keywords_of, nodes_of, trees_of
from bisectrix.knowledge.names import needs_gpu
from bisectrix.knowledge.tables import table
from bisectrix.model.plan import Traits
from bisectrix_runner.contract import Language

_STANDARD_LIBRARY = sys.stdlib_module_names | set(table("pythons")["sometimes_standard"])
_SINCE = {name: int(minor) for minor, new in table("pythons")["new_names"].items() for name in new}
_NEW_SYNTAX = {ast.NamedExpr: 8, ast.Match: 10, ast.TryStar: 11}
_GENERIC_BUILTINS = ("dict", "frozenset", "list", "set", "tuple", "type")
_COMPILER = re.compile(r"(?<![\w.+-])(gcc|g\+\+|c\+\+|cc|nvcc)(?:-\d+)?(?=\s|$)")
_BUILDERS = re.compile(
    r"torch\.compile|torch\._inductor\.(aot\w*|compile)|.*\.(load_inline|cythonize)|"
    r"torch\.utils\.cpp_extension\.(load|\w+Extension)|triton\.jit|pyximport\.install|"
    r"(setuptools|distutils\.core)\.Extension"
)
_LAUNCHERS = re.compile(r"subprocess\.\w+|os\.(system|popen)")
_CATCHES_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def traits_of(script: str, language: Language, files: Mapping[str, str]) -> Traits:
    sources = [text for path, text in files.items() if path.endswith(".py")]
    paths = list(files)
    commands = [text for path, text in files.items() if path.endswith(".sh")]
    if language is Language.PYTHON:
        sources.insert(0, script)
    elif language is Language.SHELL:
        commands.insert(0, script)
    for text in commands:
        sources += shell.python_sources(text)
        paths += shell.files_written(text)
    trees = trees_of(sources)
    calls = [call for tree in trees for call in calls_in(tree)]
    own = {"repro"} | {part.removesuffix(".py") for path in paths for part in path.split("/")}
    optional: dict[str, bool] = {}
    for tree in trees:
        for module, handled in _imports(tree):
            if (top := module.partition(".")[0]) not in _STANDARD_LIBRARY and top not in own:
                optional[module] = handled and optional.get(module, True)
    command_text = shell.without_comments("\n".join(commands))
    compilers = set(_COMPILER.findall("\n".join([command_text, *map(_started_by, calls)])))
    if language is Language.CUDA or any(map(_builds_cuda, calls)):
        compilers.add("nvcc")
    runs_kernels = "nvcc" in compilers and (
        language is Language.CUDA or any("<<<" in text for text in (script, *files.values()))
    )
    gpus = max(
        runs_kernels or "nvidia-smi" in command_text,
        any(needs_gpu(module) and not handled for module, handled in optional.items()),
        *map(gpus_used, trees),
    )
    return Traits(
        imports=tuple(optional),
        optional_imports=tuple(module for module, handled in optional.items() if handled),
        gpus=min(MAX_GPUS, max(int(gpus), _gpus_named(script, language))) if gpus else 0,
        may_use_gpu=not gpus and may_use_gpu(trees, optional),
        takes_whole_gpu=takes_whole_gpu([script, *sources, *commands], optional),
        compiles=bool(compilers) or any(map(_uses_a_builder, trees)),
        compiles_cuda="nvcc" in compilers,
        oldest_minor=max(y for tree in trees for node in ast.walk(tree) for y in _minors(node)),
        hub=tuple(hub_uses(calls, paths)),
    )


def _gpus_named(script: str, language: Language) -> int:
    if language is Language.CUDA:
        indexes = re.findall(r"(?m)^[^/\n]*?cudaSetDevice\( *(\d\d?) *\)", script)
        return 1 + max(map(int, indexes), default=0)
    counts = re.findall(r"--nproc[-_]per[-_]node[= ](\d\d?)\b", script)
    return max(map(int, counts), default=1) if language is Language.SHELL else 1


def _imports(tree: ast.Module) -> Iterator[tuple[str, bool]]:
    """Each module in the order of the text, and whether the script goes on without it."""
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    while pending:
        node, handled = pending.pop()
        guarded: Iterable[ast.AST] = ()
        match node:
            case ast.Import(names=aliases):
                yield from ((alias.name, handled) for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0, names=aliases):
                yield module, handled
                if module == "numba" and any(alias.name == "cuda" for alias in aliases):
                    yield "numba.cuda", handled
            case ast.Call(func=func, args=[ast.Constant(value=str(module)), *_]):
                imports = dotted(func).endswith(("import_module", "__import__", "importorskip"))
                if imports and all(part.isidentifier() for part in module.split(".")):
                    yield module, handled
            case ast.Try(body=body, handlers=handlers):
                guarded = body if any(map(_survives_import_error, handlers)) else ()
            case ast.With(items=[item], body=body) if isinstance(item.context_expr, ast.Call):
                guarded = body if dotted(item.context_expr.func).endswith("suppress") else ()
            case ast.If(test=test, body=body) if dotted(test).endswith("TYPE_CHECKING"):
                guarded = body
        inside = set(guarded)
        pending += reversed([(c, handled or c in inside) for c in ast.iter_child_nodes(node)])


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    """Whether it catches a failed import and lets the script go on."""
    caught = {dotted(node) for node in ast.walk(handler.type)} if handler.type else {"Exception"}
    last = handler.body[-1]
    call = last.value if isinstance(last, ast.Expr) else None
    exits = isinstance(call, ast.Call) and dotted(call.func).endswith("exit")
    return bool(caught & _CATCHES_IMPORTS) and not exits and not isinstance(last, ast.Raise)


def _minors(node: ast.AST) -> Iterator[int]:
    """The Y of each Python 3.Y that brought its syntax or its standard names, or 0."""
    yield _NEW_SYNTAX.get(type(node), 0)
    match node:
        case ast.Import(names=aliases):
            yield from (_SINCE.get(alias.name, 0) for alias in aliases)
        case ast.ImportFrom(module=str(module), names=aliases):
            yield _SINCE.get(module, 0)
            yield from (_SINCE.get(f"{module}.{alias.name}", 0) for alias in aliases)
        case ast.Attribute(value=owner, attr=name):
            yield _SINCE.get(f".{name}", 0)
            yield _SINCE.get(dotted(node), 0) if isinstance(owner, ast.Name) else 0
        case ast.arguments(posonlyargs=[_, *_]):
            yield 8
        case ast.FormattedValue(conversion=114):  # !r, which is also all that f"{x=}" leaves
            yield 8
        case ast.Subscript(value=ast.Name(id=name)) if name in _GENERIC_BUILTINS:
            yield 9
        case ast.BinOp(op=ast.BitOr(), right=ast.Constant(value=None)):
            yield 10
    if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
        yield 10 * holds(annotation, ast.BitOr)


def _uses_a_builder(tree: ast.Module) -> bool:
    names = names_of(tree)
    used = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return any(map(_BUILDERS.fullmatch, map(names.in_full, used)))


def _started_by(call: Call) -> str:
    """The first text in the command, if the call runs one."""
    if not (call.node.args and _LAUNCHERS.fullmatch(call.name)):
        return ""
    texts = nodes_of(call.node.args[0], ast.Constant)
    return str(min(texts, key=lambda one: (one.lineno, one.col_offset)).value) if texts else ""


def _builds_cuda(call: Call) -> bool:
    if call.name.endswith(("load_inline", "cpp_extension.load")):
        is_asked = "cuda_sources" in keywords_of(call.node) or call.flag("with_cuda") is True
        return is_asked or any(path.endswith(".cu") for path in call.texts(1, "sources"))
    is_cuda = call.name.endswith(("CUDAExtension", "compiler.SourceModule"))
    return is_cuda or call.flag("backend") == "nvcc"
