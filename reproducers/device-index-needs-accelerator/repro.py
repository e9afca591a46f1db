# /// script
# [tool.bisectrix]
# title = "torch.device(0) needs an accelerator"
# source_url = "https://github.com/pytorch/pytorch/issues/144152"
# package = "torch"
# range = ">=2.3,<=2.8.0"
# python = "3.11"
# ///
import torch

device = torch.device(0)
assert device.index == 0
