"""The dialects: `ten` (tensor/), `ctl` (control), `loop`, and `llx` for what xDSL's `llvm` and `arith` lack."""
