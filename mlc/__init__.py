"""mlc: an MLIR-style tensor compiler."""
