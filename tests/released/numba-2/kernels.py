import os

from numba import cuda

print(open("title.txt").read())


class Band:
    count = int(os.getenv("EXTRA_BANDS", "0"))

    def __init_subclass__(cls):
        Band.count += 1


class Red(Band):
    pass


class Green(Band):
    pass


class Blue(Band):
    pass


BANDS = Band.count


@cuda.jit("void(int32[::1])")
def put(x):
    x[0] = BANDS
