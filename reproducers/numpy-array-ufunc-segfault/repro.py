# /// script
# [tool.bisectrix]
# title = "__array_ufunc__ crashes on too few arguments"
# source_url = "https://github.com/numpy/numpy/issues/24023"
# package = "numpy"
# range = ">=1.23.2,<=2.0.2"
# python = "3.11"
# ///
import numpy as np

try:
    np.arange(4.0).__array_ufunc__("add", 7)
except (TypeError, ValueError) as exc:
    print("rejected:", type(exc).__name__)
