"""Errors, dtypes, the integer algebra, targets and the native ABI. Nothing here imports xDSL."""
