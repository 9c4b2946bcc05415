"""The work of `upmass evaluate`.

`data` and `labels` read the user's files, `evaluator` runs the original and the compressed network on them,
and `pictures` draws where the two differ. `report` holds the result, and imports nothing slow.
"""
