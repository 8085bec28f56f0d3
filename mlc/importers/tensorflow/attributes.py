"""The attributes that no rule reads. Any that is not listed here is refused, because it may change the result."""

from collections.abc import Container
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.importers.tensorflow.nodes import Node

# These repeat the number, the dtypes or the shapes of operands and results, which mlc infers.
_INFERRED = """
    Index N SrcT T TI T_threshold Ta Taxis Tb Tblock_shape Tcond Tcrops Tdim Tidx Tin Tindex Tindices Tk Tlabels Tlen
    Tmultiples Tnumsegments Tout Tpaddings Tparams Tperm Tsegmentids Tshape Tshift U dtype element_dtype index_type
    num_split output_shapes shape shape_type
"""
# These say how to run a node, how to differentiate it, or what to call it in messages.
_HINTS = """
    config config_proto executor_type parallel_iterations use_cudnn_on_gpu clear_after_read
    grad_a grad_b grad_x grad_y sparse_gradient
    message summarize tensor_array_name
"""
_NEVER_MATTER = frozenset([*_INFERRED.split(), *_HINTS.split()])

# By operator, those for which the rule's result is right whatever their value.
_SATISFIED = {
    "Empty": "init",  # it gives zeros
    "Gather": "validate_indices",  # TensorFlow always does
    "TopK": "sorted",  # without it, any order is allowed
    "TopKV2": "sorted",
    "MatrixDiagPartV3": "align",  # of several diagonals, which are refused
    "MatrixDiagV3": "align",
    "MatrixSetDiagV3": "align",
}
# By operator, those that are supported only at their defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {"Conv": {"batch_dims": 1, "groups": 1}}


def is_known(op: str, name: str) -> bool:
    """Whether an attribute is accounted for without a rule. One that starts with `_` is a tool's own note."""
    return name.startswith("_") or name in _NEVER_MATTER or name == _SATISFIED.get(op) or name in _DEFAULTS.get(op, ())


def refuse_unread(node: Node, read: Container[str]) -> None:
    """Refuse a node that has an attribute which its rule does not read, and which may change the result."""
    for name in sorted(node.attributes):
        if name not in read and not is_known(node.op, name):
            raise UnsupportedError(f"the attribute {name!r} is not supported")
    for name, default in _DEFAULTS.get(node.op, {}).items():
        if node.attributes.get(name, default) != default:
            raise UnsupportedError(f"the attribute {name!r} is not supported, unless it is {default!r}")
