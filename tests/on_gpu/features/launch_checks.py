"""`python3 launch_checks.py [NAME...]` checks that no launch is misled by an earlier one. Python 3.6."""

import sys
import threading

from checks import CHECKS, check, floats, integers, main, raises, same

from upmass_onboard import gpu

CHECKS.clear()


@check
def each_launch_has_its_own_arrays_and_numbers():
    store, whole = gpu.kernel("store")[1, 1], gpu.zeros(4)
    for index, value in enumerate([2.5, 3, True, -1.5]):
        store(whole[index : index + 1], value)
    same(whole, [2.5, 3, 1, -1.5])
    with raises(TypeError, "not (float32[:])"):
        store(whole[:1])
    with raises(TypeError, "not (float32[:], float, float)"):
        store(whole[:1], 1.0, 1.0)
    with raises(TypeError, "not (int32[:], float)"):
        store(integers([0]), 1.0)


@check
def more_shapes_than_are_remembered():
    add, total, ones = gpu.kernel("add"), gpu.zeros(120), floats([1] * 120)
    for length in [*range(1, 121), *range(1, 121)]:
        add(total[:length], ones[:length], total[:length])
    same(total, range(240, 0, -2))
    with raises(ValueError, "b has shape (119,)"):
        add(total, ones[1:], total)


@check
def a_launch_keeps_no_array_alive():
    size = 1 << 24
    x = gpu.zeros(size // 4)
    gpu.kernel("scale")[1, 1](x, 2.0)
    gpu.synchronize()
    held = gpu.memory_info()[0]
    del x
    assert gpu.memory_info()[0] - held > size // 2


@check
def a_launch_that_another_interrupts():
    add, one, outer, inner = gpu.kernel("add"), floats([1]), gpu.zeros(1), gpu.zeros(1)
    add(outer, one, outer)
    interruptions = []

    def interrupt(frame, event, value):
        """Launch before each line of the outer launch, as a signal handler or another thread might."""
        if frame.f_globals is not vars(gpu):
            return None
        add(inner, one, inner)
        interruptions.append(event)
        return interrupt

    sys.settrace(interrupt)
    add(outer, one, outer)
    sys.settrace(None)
    assert interruptions and (outer[0], inner[0]) == (2, len(interruptions))


@check
def threads_that_launch_at_once():
    totals = [gpu.zeros(1) for _ in range(4)]

    def count(total, step):
        for _ in range(100):
            gpu.kernel("add")(total, step, total)

    threads = [threading.Thread(target=count, args=(each, floats([k + 1]))) for k, each in enumerate(totals)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [total[0] for total in totals] == [100, 200, 300, 400]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
