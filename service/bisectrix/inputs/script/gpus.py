"""Whether and how a Python script uses GPUs, as far as its syntax tree shows."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from bisectrix.inputs.script.syntax import dotted, keywords_of, literal
from bisectrix.knowledge.names import needs_gpu

MAX_GPUS = 64
_DEVICE = re.compile(r"(?:cuda|/(?:device:)?(?i:gpu))(?::(\d{1,2})?)?")
_CHECKS = ("is_available", "device_count", "is_built", "list_physical_devices")
# Functions of torch.cuda and the like that work without a GPU.
_HARMLESS = re.compile(
    r"is_\w+|_\w+|\w*device_count|\w*seed\w*|empty_cache|get_arch_list|autocast|GradScaler|"
    r"custom_.wd"
)
# Functions to which the argument "cuda" is only text, and not a device.
_TAKE_WORDS = re.compile(
    r"print|\w+attr|(starts|ends)with|autocast|GradScaler|skip\w*|filterwarnings|impl|"
    r"register_\w+|custom_\w+|\w+(Error|Exception)|find|count|replace|split|join|info|debug"
)
# These compute on a GPU without being asked to, and claim most of its memory when they start.
_GREEDY_MODULES = {"jax", "flax", "optax", "equinox", "numpyro", "tensorflow", "keras", "tf_keras"}
# Calls that choose a GPU if there is one, by the module that has them.
_CHOOSERS = {
    "lightning": {"Trainer", "Fabric"},
    "pytorch_lightning": {"Trainer"},
    "lightning_fabric": {"Fabric"},
    "accelerate": {"Accelerator", "PartialState"},
    "transformers": {"Trainer", "Seq2SeqTrainer", "pipeline"},
    "sentence_transformers": {"SentenceTransformer", "CrossEncoder"},
    "onnxruntime": {"get_available_providers"},
}
_GPU_QUESTION = re.compile(
    r"(.*\.)?((cuda|accelerator)\.(is_available|device_count)|current_accelerator)"
)
_MEASURES_MEMORY = re.compile(r"mem_get_info|[mM]emGetInfo|nvidia-smi|nvml|\bvllm\b")


def may_use_gpu(trees: Iterable[ast.Module], imports: Collection[str]) -> bool:
    """For a script that needs none: whether it would take one."""
    modules = {name.partition(".")[0] for name in imports}
    choosers = {name for module in modules for name in _CHOOSERS.get(module, ())}
    nodes = (node for tree in trees for node in ast.walk(tree))
    return (
        bool(modules & _GREEDY_MODULES)
        or any(map(needs_gpu, imports))  # it goes on if the import fails
        or any(_chooses_gpu(node, choosers) for node in nodes)
    )


def takes_whole_gpu(sources: Iterable[str], imports: Collection[str]) -> bool:
    """Then another run on the same GPU would change its result."""
    modules = {name.partition(".")[0] for name in imports}
    return bool(modules & _GREEDY_MODULES) or any(map(_MEASURES_MEMORY.search, sources))


def _chooses_gpu(node: ast.AST, choosers: set[str]) -> bool:
    match node:
        case ast.Constant(value="CUDAExecutionProvider" | "TensorrtExecutionProvider"):
            return True  # onnxruntime falls back to the CPU
        case ast.ImportFrom(module="torch.cuda", names=names):
            return any(alias.name in _CHECKS for alias in names)
        case ast.keyword(arg="device_map", value=value):
            return literal(value) in ("auto", "balanced")
        case ast.Call(func=func) if dotted(func).rpartition(".")[2] in choosers:
            given = {name: literal(value) for name, value in keywords_of(node).items()}
            named = (given.get("accelerator"), given.get("device"))
            return not ("cpu" in named or -1 in named or given.get("cpu"))
        case ast.Call(func=func):
            return bool(_GPU_QUESTION.fullmatch(dotted(func)))
    return False


def gpus_used(tree: ast.Module) -> int:
    """Code that first asks whether there is a GPU runs without one, so it does not count."""
    needed, numbers, counts = 0, {}, []
    for node in _unguarded(tree):
        needed = max(needed, _needed_by(node))
        if isinstance(node, ast.Assign):
            numbers[dotted(node.targets[0])] = _number(node.value)
        elif isinstance(node, ast.keyword) and node.arg == "nprocs":
            counts.append(node.value)
    processes = max((_number(n) or numbers.get(dotted(n), 0) for n in counts), default=0)
    return min(max(needed, processes) if needed else 0, MAX_GPUS)


def _asks_for_gpu(node: ast.AST, flags: set[str]) -> bool:
    return any(
        (isinstance(part, ast.Attribute) and part.attr in _CHECKS)
        or (isinstance(part, ast.Name) and part.id in flags)
        for part in ast.walk(node)
    )


def _unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    """The nodes that run whether or not there is a GPU, less strings that cannot be devices."""
    flags: set[str] = set()
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if not isinstance(value, ast.IfExp) and _asks_for_gpu(value, flags):
                    flags.add(name)
            case ast.If(test=test) | ast.IfExp(test=test):
                compared = test.comparators[-1] if isinstance(test, ast.Compare) else test
                if _asks_for_gpu(test, flags) or literal(compared) == "cuda":
                    continue
                children.remove(test)
            case ast.Compare(left=left, comparators=rest):
                children = [child for child in (left, *rest) if isinstance(child, ast.Call)]
            case ast.Subscript(value=value) | ast.Expr(value=ast.Constant() as value):
                children = [] if isinstance(value, ast.Constant) else [value]
            case ast.Dict(values=values):
                children = list(values)
            case ast.Call(func=func) if _TAKE_WORDS.fullmatch(dotted(func).rpartition(".")[2]):
                words = [*node.args, *keywords_of(node).values()]
                children = [func, *(word for word in words if not isinstance(word, ast.Constant))]
        yield node
        pending += reversed(children)


def _number(node: ast.AST | None) -> int:
    value = literal(node)
    return value if type(value) is int else 0


def _count(devices: ast.AST | None) -> int:
    if isinstance(devices, ast.List | ast.Tuple):
        return max((1 + _number(index) for index in devices.elts), default=0)
    return _number(devices)


def _needed_by(node: ast.AST) -> int:
    """Devices count from 0, so "cuda:1" needs two GPUs."""
    match node:
        case ast.Constant(value=str(text)) if device := _DEVICE.fullmatch(text):
            return 1 + int(device[1] or 0)
        case ast.Call():
            return _needed_by_call(node)
        case ast.Assert(test=ast.Call(func=func)):
            return int(dotted(func).endswith("cuda.is_available"))
        case ast.Assert(test=ast.Compare(left=ast.Call(func=func), ops=[op], comparators=[count])):
            if dotted(func).endswith("cuda.device_count") and isinstance(op, ast.Gt | ast.GtE):
                return _number(count) + isinstance(op, ast.Gt)
    return 0


def _needed_by_call(call: ast.Call) -> int:
    *owners, name = dotted(call.func).split(".")
    keywords = keywords_of(call)
    first = call.args[0] if call.args else keywords.get("device")
    if owners and name == "cuda":
        return 1 + _number(first)
    if "cuda" in owners and "backends" not in owners and not _HARMLESS.fullmatch(name):
        takes_index = name in ("set_device", "device", "Device", "setDevice", "select_device")
        return 1 + (_number(first) if takes_index else 0)
    if name == "device" and literal(first) == "cuda":
        return 1 + _number(call.args[-1] if call.args else None)
    if literal(keywords.get("accelerator")) in ("gpu", "cuda"):
        return max(1, _count(keywords.get("devices")))
    backend = literal(keywords.get("backend", first))
    if (name, backend) in (("init_process_group", "nccl"), ("devices", "gpu"), ("jit", "gpu")):
        return 1
    return _count(keywords.get("gpus") if name == "Trainer" else keywords.get("device_ids"))
