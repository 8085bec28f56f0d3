"""The algorithms that differ on a GPU. Each builds host code, with launches in it, for the root of one kernel."""

from mlc.dialects import tensor as ten
from mlc.lowering.dsl import Buffer
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu.compress import compress
from mlc.lowering.kernels.gpu.matmul import matmul
from mlc.lowering.kernels.gpu.nms import nms
from mlc.lowering.kernels.gpu.scan import scan
from mlc.lowering.kernels.gpu.scatter import scatter
from mlc.lowering.kernels.gpu.sort import sort
from mlc.lowering.kernels.scan import scan as scan_in_order


def run_algorithm(elements: Elements, op: ten.TensorOp, out: Buffer, in_place: bool) -> None:
    """Build the launches that compute a root op into `out`."""
    match op:
        case ten.OrderingOp():
            sort(elements, op, out)
        case ten.NmsOp():
            nms(elements, op, out)
        case ten.ProductOp():
            matmul(elements, op, out)
        case ten.ScanOp() if op.is_ordered:
            scan_in_order(elements, op, out, has_vectors=False)
        case ten.ScanOp():
            scan(elements, op, out)
        case ten.CompressOp():
            compress(elements, op, out)
        case _:
            assert isinstance(op, ten.ScatterOp)
            scatter(elements, op, out, in_place)
