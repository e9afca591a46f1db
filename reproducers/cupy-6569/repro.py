# /// script
# dependencies = ["torch==1.10.2"]
# [tool.bisectrix]
# title = "Leaving a CuPy device resets torch's current device"
# source_url = "https://github.com/cupy/cupy/issues/6569"
# package = "cupy"
# range = ">=9.5,<=12.1"
# python = "3.9"
# cuda = "11.1"
# gpus = 2
# expect = 'before: 1, after: 0'
# ///
import cupy
import torch

torch.cuda.set_device(1)
before = torch.cuda.current_device()
with cupy.cuda.Device(1):
    cupy.zeros(4)
print(f"torch's current device before: {before}, after: {torch.cuda.current_device()}")
