"""jit: a function that is traced and compiled on its first call with each kind of arguments and captured state."""
