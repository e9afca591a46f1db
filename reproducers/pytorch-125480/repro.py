# /// script
# [tool.bisectrix]
# title = "cudaGetDeviceCount is out of memory in a guest"
# source_url = "https://github.com/pytorch/pytorch/issues/125480"
# package = "torch"
# range = ">=2.2.2,<=2.3.1"
# python = "3.10"
# bad = "2.3.0"
# gpus = 1
# expect = 'Error 2: out of memory'
# ///
import torch

print("CUDA is available:", torch.cuda.is_available())
