"""Numerical algorithms in plain Python, which mlc compiles as it does a user's. Python itself could run them too.

A matrix is of float64 or complex128. `conj()` does nothing to a real matrix, so the same code serves both.
`functions/routines.py` makes one of these part of a program.
"""
