"""A payload that runs one script at a time, with no twin around it."""

import json
import textwrap

from upmass.emulator import Emulator
from upmass.twin.payload import BoardOptions, WindowRunner

PYTHON = (
    "#!/usr/bin/python3\nimport json, os, subprocess, sys, time\nROOT = sys.argv[0][:-len('/persist/job')]\n"
)
SHELL = '#!/bin/sh\nROOT="${0%/persist/job}"\n'


class Payload:
    def __init__(self, folder, limits=None, make_emulator=Emulator, **options):
        self.root = folder / "the röot"
        options = BoardOptions(folder / "cache", **{"gpu": False, **options})
        self.board = WindowRunner(options, limits, make_emulator)

    def upload(self, text, mode=0o755):
        path = self.root / "persist/job"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def run(self, head, body, *arguments, payload="SABERTOOTH", seconds=30, power_cut=None):
        """What the script wrote to /outbox/out."""
        self.upload(head + textwrap.dedent(body))
        self.board.run(self.root, payload, ["/persist/job", *arguments], seconds, power_cut)
        out = self.root / "outbox/out"
        return out.read_text() if out.exists() else None

    def value(self, expression, *arguments):
        body = f"value = {expression}\njson.dump(value, open(ROOT + '/outbox/out', 'w'))"
        text = self.run(PYTHON, body, *arguments)
        assert self.board.events == []
        return json.loads(text)

    def held(self):
        return {condition.name for condition in self.board.conditions() if condition.held}
