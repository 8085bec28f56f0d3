"""Random programs, compiled by mlc and compared with NumPy. See docs/testing.md."""
