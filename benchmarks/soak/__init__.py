"""Rounds of random faults: python -m benchmarks.soak

Each round must end with the right result or a fitting error, within a time limit, and leave no
process, thread, descriptor or temporary file. Its seed decides its area, its files and its faults,
so ``--seed N --rounds 1`` plays round N again. Only the timing of threads and signals can differ.

An area is a module whose ``prepared(folder)`` is a context manager that gives the area's round. A
round takes a ``random.Random`` and an empty folder. It returns a word for its outcome, or raises.
"""
