# /// script
# dependencies = ["numpy"]
# [tool.bisectrix]
# title = "torch.load refuses a checkpoint with a Namespace"
# source_url = "https://github.com/e3nn/e3nn/issues/519"
# package = "torch"
# range = ">=2.2.0,<=2.8.0"
# python = "3.11"
# ///
import argparse
import io

import torch

blob = io.BytesIO()
torch.save({"w": torch.ones(2), "opts": argparse.Namespace(lr=0.1)}, blob)
blob.seek(0)
assert torch.load(blob)["opts"].lr == 0.1
