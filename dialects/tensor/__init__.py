"""The `ten` dialect: immutable tensors of static rank. Import it as `from mlc.dialects import tensor as ten`."""

from xdsl.ir import Dialect

from mlc.dialects.attributes import IntsAttr, NumberAttr, WordAttr
from mlc.dialects.constants import ConstantAttr
from mlc.dialects.index import ExprsAttr
from mlc.dialects.tensor.base import TensorOp
from mlc.dialects.tensor.collective import (
    CombiningOp,
    DotOp,
    IntegerDotOp,
    PartialDotOp,
    PartialReduceOp,
    ProductOp,
    ReduceOp,
    ScanOp,
)
from mlc.dialects.tensor.complex import ButterfliesOp, ComplexOp, DftOp, ImagOp, PartOp, RealOp
from mlc.dialects.tensor.derivatives import TAPE, WithRuleOp
from mlc.dialects.tensor.elementwise import FUNCTION_OPS, BitcastOp, CastOp, FunctionOp, WhereOp, broadcast_shape
from mlc.dialects.tensor.indexed import GatherOp, GatherScatterOp, ScatterOp
from mlc.dialects.tensor.kernels import CallOp, FusionOp, KeepOp, KeepRowOp, ViewOp, WriteOp
from mlc.dialects.tensor.mapping import MapOp
from mlc.dialects.tensor.movement import (
    AsShapeOp,
    BroadcastOp,
    ConcatOp,
    ReshapeOp,
    ResizeOp,
    SliceOp,
    TransposeOp,
    UpdateSliceOp,
    WindowOp,
)
from mlc.dialects.tensor.selection import ArgsortOp, CompressOp, NmsOp, OrderingOp, SortOp
from mlc.dialects.tensor.sizes import Sizes
from mlc.dialects.tensor.sources import ConstantOp, DimOp, EmptyOp, ExtractOp, FromElementsOp, InsertOp, IotaOp, SizeOp

__all__ = [
    "FUNCTION_OPS",
    "INTERNAL_OPS",
    "TAPE",
    "ArgsortOp",
    "AsShapeOp",
    "BitcastOp",
    "BroadcastOp",
    "ButterfliesOp",
    "CallOp",
    "CastOp",
    "CombiningOp",
    "ComplexOp",
    "CompressOp",
    "ConcatOp",
    "ConstantOp",
    "DftOp",
    "DimOp",
    "DotOp",
    "EmptyOp",
    "ExtractOp",
    "FromElementsOp",
    "FunctionOp",
    "FusionOp",
    "GatherOp",
    "GatherScatterOp",
    "ImagOp",
    "InsertOp",
    "IntegerDotOp",
    "IotaOp",
    "KeepOp",
    "KeepRowOp",
    "MapOp",
    "NmsOp",
    "OrderingOp",
    "PartOp",
    "PartialDotOp",
    "PartialReduceOp",
    "ProductOp",
    "RealOp",
    "ReduceOp",
    "ReshapeOp",
    "ResizeOp",
    "ScanOp",
    "ScatterOp",
    "SizeOp",
    "Sizes",
    "SliceOp",
    "SortOp",
    "Tensor",
    "TensorOp",
    "TransposeOp",
    "UpdateSliceOp",
    "ViewOp",
    "WhereOp",
    "WindowOp",
    "WithRuleOp",
    "WriteOp",
    "broadcast_shape",
]

INTERNAL_OPS = (
    *(PartialReduceOp, PartialDotOp, IntegerDotOp, ButterfliesOp),
    *(FusionOp, KeepOp, KeepRowOp, CallOp, ViewOp, WriteOp),
)
"""Those that only passes make."""

Tensor = Dialect(
    "ten",
    [
        *(ConstantOp, EmptyOp, IotaOp, FromElementsOp, ExtractOp, InsertOp, DimOp, SizeOp),
        *(*FUNCTION_OPS.values(), CastOp, BitcastOp, WhereOp),
        *(BroadcastOp, ReshapeOp, AsShapeOp, TransposeOp, SliceOp, UpdateSliceOp, WindowOp, ConcatOp),
        *(GatherOp, ScatterOp, ReduceOp, ScanOp, DotOp, MapOp),
        *(SortOp, ArgsortOp, CompressOp, NmsOp),
        *(ComplexOp, RealOp, ImagOp, DftOp, WithRuleOp),
        *INTERNAL_OPS,
    ],
    [ConstantAttr, ExprsAttr, IntsAttr, NumberAttr, WordAttr],
)
