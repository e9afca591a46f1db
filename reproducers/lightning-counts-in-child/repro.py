# /// script
# dependencies = ["torch==1.12.1"]
# [tool.bisectrix]
# title = "Lightning counts GPUs in a forked child"
# source_url = "https://github.com/Lightning-AI/pytorch-lightning/issues/14858"
# package = "pytorch-lightning"
# range = ">=1.6.3,<=1.8.2"
# python = "3.8"
# ///
import os

import torch

PARENT = os.getpid()


def device_count():
    # Stands in for a driver that a forked child cannot reach.
    return 1 if os.getpid() == PARENT else 0


torch.cuda.device_count = device_count

from pytorch_lightning import accelerators

accelerator = getattr(accelerators, "CUDAAccelerator", None) or accelerators.GPUAccelerator
assert accelerator.auto_device_count() == 1, "the GPU was not counted"
