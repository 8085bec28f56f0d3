"""From loops to the llvm dialect, and from there to LLVM IR."""
