# /// script
# [tool.bisectrix]
# title = "lexsort crashes on StringDType"
# source_url = "https://github.com/numpy/numpy/issues/27984"
# package = "numpy"
# range = ">=1.25.0,<=2.3.2"
# python = "3.11"
# ///
import faulthandler

import numpy as np

faulthandler.enable()

text = np.dtypes.StringDType()
city = np.array(["oslo", "lima", "oslo", "bern"], dtype=text)
street = np.array(["b", "z", "a", "m"], dtype=text)
print(np.lexsort((street, city)))
