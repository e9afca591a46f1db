# /// script
# dependencies = ["numpy"]
# [tool.bisectrix]
# title = "Attention turns a NaN query into zeros"
# source_url = "https://github.com/pytorch/pytorch/issues/141128"
# package = "torch"
# range = ">=2.2.0,<=2.8.0"
# python = "3.11"
# expect = 'nan: 0 zero: 48'
# ///
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

torch.manual_seed(1)
keys, values = torch.rand(2, 1, 2, 6, 4)
queries = torch.full((1, 2, 6, 4), float("nan"))
out = attend(queries, keys, values)
print("nan:", int(out.isnan().sum()), "zero:", int((out == 0).sum()))
