"""Has a package compute on the GPU, with the libraries that most scripts need.

Arguments: the package's module, and a file that exists for as long as the GPU is someone else's.
Only calls that every release has may be used here.
"""

import importlib.util
import os
import re
import sys
import time
from typing import Any

BUILT_FOR_THE_CPU = 3
# An ONNX model whose one node, a 1x1 convolution, takes x as both image and kernel.
CONVOLUTION = bytes.fromhex(
    "08033a4e0a0f0a01780a01781201792204436f6e761201675a1b0a017812160a14080112100a0208010a0208"
    "010a0208010a020801621b0a017912160a14080112100a0208010a0208010a0208010a02080142021009"
)


def require_cuda(is_built_for_it: object) -> None:
    if not is_built_for_it:
        print("it is built for the CPU only", file=sys.stderr)
        sys.exit(BUILT_FOR_THE_CPU)


def expect_four(value: Any) -> None:
    if float(value) != 4:
        sys.exit(f"it computed 2 * 2 as {value}")


def torch(module: Any) -> None:
    try:
        module.cuda.init()
    except AssertionError as error:
        require_cuda("not compiled with CUDA" not in str(error))
        raise
    # Asked first: without kernels, an old release may spend many minutes before it says so.
    major, minor = module.cuda.get_device_capability()
    built = module.cuda.get_arch_list() if hasattr(module.cuda, "get_arch_list") else []
    fits = [
        (int(first), int(last)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, last in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built))
    ]
    if fits and not any(fits):
        sys.exit(f"no kernel image for sm_{major}{minor}; it was built for {' '.join(built)}")
    two = module.ones(1, 1).cuda() + 1
    expect_four(two.mm(two).sum())
    image = module.autograd.Variable(two.view(1, 1, 1, 1))
    expect_four(module.nn.functional.conv2d(image, image).data.sum())


def cupy(module: Any) -> None:
    # A sum needs CUDA's headers, and a product cuBLAS.
    two = module.ones((2, 2)) + 1
    expect_four(two.dot(two).sum() / 8)


def jax(module: Any) -> None:
    try:
        device = module.devices("gpu")[0]
    except RuntimeError:
        require_cuda(importlib.util.find_spec("jax_plugins"))
        raise
    two = module.device_put(importlib.import_module("jax.numpy").ones((1, 1)), device) + 1
    expect_four((two @ two).sum())


def tensorflow(module: Any) -> None:
    require_cuda(module.test.is_built_with_cuda())
    old = getattr(getattr(module, "compat", None), "v1", module)
    # In a graph, an operation that cannot go on the GPU is an error and is not moved to the CPU.
    with old.Graph().as_default(), old.device("/gpu:0"), old.Session() as session:
        two = old.placeholder(old.float32, (1, 1, 1, 1))
        four = old.nn.conv2d(two, two, [1, 1, 1, 1], "VALID")
        expect_four(session.run(four, {two: [[[[2.0]]]]}).sum())


def onnxruntime(module: Any) -> None:
    provider = "CUDAExecutionProvider"
    require_cuda(provider in module.get_available_providers())
    if hasattr(module, "preload_dlls"):
        module.preload_dlls()  # finds the libraries of NVIDIA's wheels, as importing torch does
    session = module.InferenceSession(CONVOLUTION, providers=[provider])
    session.disable_fallback()
    if provider not in session.get_providers():
        sys.exit("it fell back to the CPU")
    two = importlib.import_module("numpy").full((1, 1, 1, 1), 2, "float32")
    expect_four(session.run(None, {"x": two})[0].sum())


if __name__ == "__main__":
    # These two would take most of the GPU's memory.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TF_FORCE_GPU_ALLOW_GROWTH="true")
    controls = {one.__name__: one for one in (torch, cupy, jax, tensorflow, onnxruntime)}
    module = importlib.import_module(sys.argv[1])
    while os.path.exists(sys.argv[2]):
        time.sleep(0.01)
    controls[sys.argv[1]](module)
    os._exit(0)  # the run's result waits for this, and torch is slow to take itself apart
