"""Fly GPU jobs on Spire's SABERTOOTH payload, and get the answer back.

Every command is a call here; docs/reference/python.md lists them. `__init__.pyi` holds the public names,
which load on first use so that `upmass --help` stays quick.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
