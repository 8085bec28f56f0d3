"""Random programs in plain Python, run under `mlc.jit` and compared with Python itself."""
