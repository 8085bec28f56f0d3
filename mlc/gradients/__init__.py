"""Derivatives, as rewrites of `ten` and `ctl` ops. `docs/architecture.md` has the outline.

`forward.py` puts an op for its tangent behind each op. Those ops are linear in the tangents, so `reverse.py` can
transpose them, last first, with values that `tape.py` recomputes or records. Both change the program in place, and emit
ops through the front end, so a rule reads as NumPy code.
"""

from mlc.frontend.arrays import methods as methods  # which gives tracers their operators
