"""The dtypes and ranks that LiteRT's built-in kernels take. A file that asks for more would load nowhere."""

from mlc.base.dtypes import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U32, DType
from mlc.writers.tflite.model import Operator

STORED = (BOOL, I8, U8, I16, I32, U32, I64, F16, F32, F64)
"""The dtypes that a tensor can have."""

_NUMBERS = (I32, I64, F32)
_MOVED = (BOOL, I8, U8, I16, *_NUMBERS)
_GROUPS: dict[str, tuple[DType, ...]] = {
    "CAST BITCAST SHAPE RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE BROADCAST_TO SELECT_V2 FILL": STORED,
    "SLICE STRIDED_SLICE DYNAMIC_UPDATE_SLICE": STORED,
    "GATHER GATHER_ND PAD PADV2 CONCATENATION": _MOVED,
    "PACK SPLIT TOPK_V2": _MOVED[1:],
    "ADD SUB MUL NEG FLOOR_MOD MAXIMUM MINIMUM LESS LESS_EQUAL GREATER GREATER_EQUAL": _NUMBERS,
    "SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN CUMSUM RANGE": _NUMBERS,
    "EQUAL NOT_EQUAL": (BOOL, *_NUMBERS),
    "ABS SIGN FLOOR_DIV POW UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD": (I32, F32),
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN": (I32, F32),
    "ARG_MAX ARG_MIN": (BOOL, I32, F32),
    "BITWISE_XOR RIGHT_SHIFT": (I32, U32),
    "LOGICAL_AND LOGICAL_OR LOGICAL_NOT REDUCE_ANY REDUCE_ALL WHERE": (BOOL,),
}
_DTYPES = {name: dtypes for names, dtypes in _GROUPS.items() for name in names.split()}  # any other takes float32
_DATA_POSITIONS = {"SELECT_V2": 1, "SPLIT": 1, "FILL": 1}  # of the operand that has the kernel's dtype, unless it is 0
_MAX_RANKS = {"PAD": 5, "PADV2": 5, "BATCH_MATMUL": 5}
MAX_RANK = 6


def obstacle(operator: Operator) -> str | None:
    """Why no kernel can run the operator, if none can."""
    tensors = [*operator.inputs, *operator.outputs]
    for tensor in tensors:
        if tensor.dtype not in STORED:
            return f"it has no tensors of {tensor.dtype}"
    if operator.subgraphs:
        return None
    dtype = operator.inputs[_DATA_POSITIONS.get(operator.type, 0)].dtype
    if dtype not in _DTYPES.get(operator.type, (F32,)):
        return f"its {operator.type} does not take {dtype}"
    limit = _MAX_RANKS.get(operator.type, MAX_RANK)
    return f"its {operator.type} takes at most {limit} axes" if any(x.rank > limit for x in tensors) else None
