# /// script
# [tool.bisectrix]
# title = "curve_fit gives up when it starts on a bound"
# source_url = "https://github.com/scipy/scipy/issues/19103"
# package = "scipy"
# range = ">=1.9.2,<=1.14.1"
# python = "3.11"
# ///
import numpy as np
from scipy.optimize import curve_fit

xs = np.linspace(0.0, 4.0, 25)
ys = 3.0 * np.exp(-0.7 * xs) + 0.5


def model(x, scale, rate, floor):
    return scale * np.exp(-rate * x) + floor


best, _ = curve_fit(model, xs, ys, p0=[8.0, 0.3, 0.0], bounds=([1.0, 0.1, 0.0], [10.0, 5.0, 5.0]))
assert np.allclose(best, [3.0, 0.7, 0.5], atol=1e-3), f"bad fit: {best}"
