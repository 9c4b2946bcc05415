"""Checks the arrays and the grid of a kernel that knows its own launch shape, and makes that shape.

The rules are the `launch` of the kernel's header, which `upmass.kernels.library.catalog` describes.
"""

from typing import Any, Dict, Optional, Sequence, Tuple

from upmass_onboard.driver import device


def _check_arrays(name: str, rules: Dict[str, Any], args: Sequence[Any]) -> None:
    lengths: Dict[Any, int] = {}
    for (label, *axes), arg in zip(rules["arrays"], args):
        for axis, length in zip(axes, arg.shape):
            lengths.setdefault(axis, axis if isinstance(axis, int) else length)
        wanted = tuple(lengths[axis] for axis in axes)
        if arg.shape != wanted:
            reason = "" if isinstance(axes[0], int) else " to fit " + rules["arrays"][0][0]
            raise ValueError("%s: %s has shape %r, but needs %r%s" % (name, label, arg.shape, wanted, reason))
        if not arg.size and label == rules.get("not_empty"):
            raise ValueError("%s: %s must not be empty" % (name, label))


def checked(
    name: str, rules: Dict[str, Any], config: Optional[Tuple[Any, ...]], args: Sequence[Any]
) -> Tuple[Any, ...]:
    """Return `config` after checking that it covers the arrays, or if it is None, a shape that does."""
    _check_arrays(name, rules, args)
    over, tile, block = args[rules["over"]], rules["tile"], rules["block"]
    lengths = over.shape[1::-1] if tile[1:] else [over.size]
    if not config:
        grid = [-(-length // step) or 1 for length, step in zip(lengths, tile)]
        if "blocks_per_sm" in rules:
            grid[0] = min(grid[0], rules["blocks_per_sm"] * device()["multiprocessors"])
        return (*grid, 1, 1)[:3] + (*block, 1, 1)[:3] + (0, None)
    threads = [blocks * each for blocks, each in zip(config[:3], config[3:6])]
    covered = [count * step // each for count, step, each in zip(threads, tile, block)]
    if rules.get("flat"):
        covered, lengths = [covered[0] * covered[1]], [over.size]
    if max(threads[len(tile) :]) > 1:
        fault = "it takes a %d-D grid and block" % len(tile)
    elif rules.get("fixed_block") and list(config[3:5]) != block:
        fault = "its block must be %r" % (tuple(block),)
    elif "blocks_per_sm" not in rules and any(map(int.__lt__, covered, lengths)):
        spans = [" x ".join(map(str, each[::-1])) for each in (covered, lengths)]
        fault = "that covers %s elements, and %s has %s" % (
            spans[0],
            rules["arrays"][rules["over"]][0],
            spans[1],
        )
    else:
        return config
    raise ValueError("%s[%r, %r]: %s. Leave out [grid, block]" % (name, config[:3], config[3:6], fault))
