"""Short ways to stage one particular sequence of faults."""

import contextlib
from unittest import mock

from campaign.faults import Killed
from upmass.core.times import DAY
from upmass.tasking import TaskingClient


@contextlib.contextmanager
def killed_at(world, method, nth=1, after=False):
    """At that call of the client's `book`, `upload` or `cancel`."""
    real, calls = getattr(TaskingClient, method), []

    def mortal(*arguments):
        calls.append(method)
        if len(calls) != nth:
            return real(*arguments)
        if after:
            real(*arguments)
        world.faults.dead = True
        raise Killed

    with mock.patch.object(TaskingClient, method, mortal):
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
    return ["job" if name in world.releases else "runtime" if len(name) == 20 else name for name in labels]


def strike(world, kind, fault):
    """The next upload of that kind."""
    left = [fault]
    world.twin.faults.on_upload = lambda upload: (
        left.pop() if left and kinds(world, [upload]) == [kind] else None
    )


def paths(world):
    return [upload.destination_path for upload in world.twin.history.uploads]
