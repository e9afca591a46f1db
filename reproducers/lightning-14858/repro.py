# /// script
# dependencies = ["torch==1.12.1"]
# [tool.bisectrix]
# title = "Lightning counts no GPU once CUDA has started"
# source_url = "https://github.com/Lightning-AI/pytorch-lightning/issues/14858"
# package = "pytorch-lightning"
# range = ">=1.6.3,<=1.8.2"
# python = "3.9"
# gpus = 1
# ///
import torch
from pytorch_lightning import accelerators

assert torch.cuda.is_available()  # this starts CUDA, after which a forked child cannot use it

accelerator = getattr(accelerators, "CUDAAccelerator", None) or accelerators.GPUAccelerator
ours, theirs = torch.cuda.device_count(), accelerator.auto_device_count()
assert ours == theirs, f"torch counts {ours} GPUs, Lightning counts {theirs}"
