# /// script
# [tool.bisectrix]
# title = "torch.device(0) poisons a later fork"
# source_url = "https://github.com/pytorch/pytorch/issues/144152"
# package = "torch"
# range = ">=2.3,<=2.8.0"
# python = "3.11"
# gpus = 1
# ///
import multiprocessing

import torch


def use_the_gpu():
    print("the child got", torch.ones(3, device="cuda").sum().item())


torch.device(0)  # naming a device should not start CUDA; "cuda:0" does not

child = multiprocessing.get_context("fork").Process(target=use_the_gpu)
child.start()
child.join()
assert child.exitcode == 0, "CUDA cannot be used in a forked child"
