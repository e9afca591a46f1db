"""Step 3: undoes what copying did to code, and adds the imports and calls that were left out.

Names that only the package can explain, and packages that are missing, are added later from a run's
error, in `search/stages/readings.py`. Every change is listed in the reading's `repairs`.
"""
