"""TensorFlow's GraphDef, binary or text, with control flow in either form: dataflow, or functions of a library.

    protos > library > frames > guards > regions > rules

`protos` and `library` read the file into nodes. `frames` makes one node of each dataflow loop, and `guards` finds the
branches that each value belongs in. `regions` then traces the nodes, with a rule from `rules` for each.
"""

from mlc.importers.tensorflow import rules as rules  # which fill the registry
from mlc.importers.tensorflow.operators import OPERATORS
from mlc.importers.tensorflow.reader import decode, read

__all__ = ["OPERATORS", "decode", "read"]
