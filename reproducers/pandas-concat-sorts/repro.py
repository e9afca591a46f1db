# /// script
# [tool.bisectrix]
# title = "concat leaves the joined dates unsorted"
# source_url = "https://github.com/pandas-dev/pandas/issues/57006"
# package = "pandas"
# range = ">=1.5.1,<=2.3.3"
# python = "3.11"
# expect = '\[9, 10, 2, 3\]'
# ///
import pandas as pd

late = pd.Series([1, 2], index=pd.to_datetime(["2022-05-09", "2022-05-10"]), name="late")
early = pd.Series([3, 4], index=pd.to_datetime(["2022-05-02", "2022-05-03"]), name="early")
print([d.day for d in pd.concat([late, early], axis=1).index])
