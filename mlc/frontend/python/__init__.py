"""Plain Python: an interpreter that runs a function's statements on traced values.

What is known while tracing is computed at once, as Python would. A branch or a loop on a run-time value becomes an op.
Whatever the function reads from outside becomes an input or a guard, and whatever it changes there becomes a result.
"""
