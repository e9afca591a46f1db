# /// script
# dependencies = ["setuptools==75.1.0"]
# [tool.bisectrix]
# title = "Computing a metric waits for the GPU"
# source_url = "https://github.com/Lightning-AI/torchmetrics/pull/2640"
# package = "torchmetrics"
# range = ">=1.0.0,<=1.9.0"
# bad = "1.4.0"
# ///
import torch
from torchmetrics.classification import BinaryAccuracy

metric = BinaryAccuracy(validate_args=False).to("cuda")
metric.update(torch.rand(8, device="cuda"), torch.randint(2, (8,), device="cuda"))
torch.cuda.set_sync_debug_mode("error")
metric.compute()
