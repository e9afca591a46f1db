# /// script
# [tool.bisectrix]
# title = "An extension built by gcc 7 aborts on import"
# source_url = "https://github.com/pytorch/pytorch/issues/118842"
# package = "torch"
# range = ">=2.1.2,<=2.2.2"
# python = "3.11"
# axes = { gcc = ["7", "9"] }
# expect = 'dispatch_key_\.has_value'
# timeout = 300
# ///
from pathlib import Path

import torch
from torch.utils import cpp_extension

Path("negate.cpp").write_text("""
#include <torch/library.h>

static double negate(double value) { return -value; }

TORCH_LIBRARY(signs, library) { library.def("negate", &negate); }
""")
cpp_extension.load("signs", ["negate.cpp"], is_python_module=False)
assert torch.ops.signs.negate(2.5) == -2.5
