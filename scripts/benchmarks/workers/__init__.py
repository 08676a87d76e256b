"""Engines that are called from Python. Each runs in a process of its own: see processes.Worker.

Only these modules import anything beyond the standard library.
"""
