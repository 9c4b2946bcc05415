"""Every public name, argument, field, command and flag of 0.1 (commit 0cf5154) is still there."""

import json
from pathlib import Path

import upmass
from released.interface import interface

RELEASED = json.loads(Path(__file__).with_name("interface-0.1.json").read_text())


def breaks(now):
    """What a caller of the released interface would trip over: something gone, or newly required."""
    found = [f"{name} is gone" for name in RELEASED if name not in now]
    for name in RELEASED.keys() & now.keys():
        for fact in set(RELEASED[name]) ^ set(now[name]):
            if fact.startswith("required") == (fact in now[name]):
                found.append(f"{name}: {'now' if fact in now[name] else 'lost'} {fact}")
    return sorted(found)


def test_the_released_interface_still_holds():
    assert breaks(interface()) == []


def test_an_addition_passes_and_a_removal_or_a_new_requirement_does_not(monkeypatch):
    def breaks_with(init):
        monkeypatch.setattr(upmass, "init", init)
        return [each for each in breaks(interface()) if each.startswith("upmass.init")]

    assert breaks_with(lambda folder, template=None: None) == []
    assert breaks_with(lambda folder, template: None) == ["upmass.init: now required template"]
    assert breaks_with(lambda *, folder: None) == ["upmass.init: lost position 0 folder"]
