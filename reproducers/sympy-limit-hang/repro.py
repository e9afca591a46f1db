# /// script
# [tool.bisectrix]
# title = "limit hangs on exponentials with float rates"
# source_url = "https://github.com/sympy/sympy/issues/23266"
# package = "sympy"
# range = ">=1.8,<=1.14.0"
# python = "3.11"
# timeout = 20
# ///
import sympy as sp

s = sp.Symbol("s")
decay = 3.14159265358979 * sp.exp(-1.41421356237309 * s) - 0.577215664901533 * sp.exp(-17.3205080756888 * s)
assert sp.limit(decay, s, sp.oo) == 0
