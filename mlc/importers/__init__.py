"""Model files, traced into modules through the front end.

Each format is a package with a registry `OPERATORS` and a function

    read(source: bytes | proto, name, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module

`name` is what messages call the file, and `folder` is where the file lies, if it is one.
"""

from mlc.frontend.arrays import methods as methods  # which gives tracers their operators
