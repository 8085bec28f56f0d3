"""The meaning of `ten` and `ctl`, in NumPy. It serves constant folding and eager calls, never compiled code."""

from mlc.reference.interpreter import evaluate
from mlc.reference.ops import compute

__all__ = ["compute", "evaluate"]
