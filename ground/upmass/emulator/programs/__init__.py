"""Runs whole programs that nvcc built.

They link the libraries in src/ in place of NVIDIA's. Those call the server, where session.py answers them.
"""
