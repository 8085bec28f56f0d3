"""From Python to the `ten` and `ctl` dialects: tracing, control flow, indexing and the array functions."""
