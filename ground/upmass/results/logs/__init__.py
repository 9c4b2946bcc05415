"""Read a log of any size in one pass: its samples, its devices and its failures."""
