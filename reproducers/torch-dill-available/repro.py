# /// script
# dependencies = ["numpy"]
# [tool.bisectrix]
# title = "DILL_AVAILABLE cannot be imported"
# source_url = "https://github.com/meta-pytorch/data/issues/1244"
# package = "torch"
# range = ">=2.2.0,<=2.8.0"
# python = "3.11"
# ///
from torch.utils.data.datapipes.utils.common import DILL_AVAILABLE

print("flag:", bool(DILL_AVAILABLE))
