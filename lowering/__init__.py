"""The passes, from tensors to LLVM IR. `pipelines` lists them in order. All of this is internal."""
