"""Step 2: finds the code in the blocks, undoes what copying did to it, and chooses the reproducer.

Names that only the package can explain, and packages that are missing, are added later from a run's
error, in `search/stages/readings.py`. Every change is listed in the reading's `repairs`.
"""
