"""What every layer shares: errors, settings, progress, files, times, ids, text, and the board's facts.

Import its modules by name. This file stays empty, so that `upmass --help` loads none that it does not need.
"""
