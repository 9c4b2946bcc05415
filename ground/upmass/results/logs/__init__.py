"""Reads a log of any size in one pass, and finds the CUDA samples, devices and failures in it."""
