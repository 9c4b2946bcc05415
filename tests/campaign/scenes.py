"""Short ways to stage one particular sequence of faults."""

import contextlib

from upmass.core.times import DAY


@contextlib.contextmanager
def around_requests(world, around):
    usual, world.faults.around = world.faults.around, around
    try:
        yield
    finally:
        world.faults.around = usual


@contextlib.contextmanager
def killed_at(world, method, nth=1, after=False):
    """At that call of the client's `book`, `upload` or `cancel`."""
    calls = []

    def mortal(name, call, *arguments):
        calls.append(name)
        if name != method or calls.count(method) != nth:
            return call(*arguments)
        if after:
            call(*arguments)
        return world.faults.kill()

    with around_requests(world, mortal):
        yield
    assert world.faults.dead


def said(world):
    return "\n".join(world.heard)


def fly(world):
    """Deploy, let it all happen, and read the result. Returns the verdict and the kinds of upload posted."""
    before = len(world.twin.history.uploads)
    run_id = world.deploy().value.runs[0].run_id
    world.wait(2 * DAY)
    return world.status()[run_id].verdict, kinds(world, world.twin.history.uploads[before:])


def kinds(world, uploads):
    labels = [upload.destination_path.rpartition("/")[2].split("-")[0] for upload in uploads]
    return ["job" if name in world.releases else "runtime" if len(name) >= 20 else name for name in labels]


def strike(world, kind, fault):
    """The next upload of that kind."""
    left = [fault]
    world.twin.faults.on_upload = lambda upload: (
        left.pop() if left and kinds(world, [upload]) == [kind] else None
    )


def paths(world):
    return [upload.destination_path for upload in world.twin.history.uploads]
