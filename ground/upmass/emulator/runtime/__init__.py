"""What a running kernel calls on: the scheduler, the slow path of each access, and the race detector.

These are Python functions that numba compiles once for each cache. Only `state` is imported otherwise.
"""
