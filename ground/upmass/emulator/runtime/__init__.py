"""What a running kernel calls: the scheduler, the slow path of each access, and the race detector.

These are Python functions that numba compiles once for each cache. Other code imports only
`state`, so that a warm cache needs no numba.
"""
