"""Reads PTX, and works out how control and data flow through it. Nothing here runs or generates code."""
