"""Give a kernel the value of a complicated size, in place of the expression for it.

    [%batch, broadcast(%n, max(0, %m)) * 2]     =>     %size = loop.let broadcast(%n, max(0, %m))
                                                       [%batch, %size * 2]

Such expressions differ from layer to layer of a model whose kernels are otherwise equal, and each address in a kernel
would repeat them. What is linear in a size stays in view, so a kernel still knows that the length above is even.
"""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import Atom, Call, Expr, Shape, Var
from mlc.dialects import loop
from mlc.dialects import tensor as ten
from mlc.dialects.index import Groups, IndexedOp
from mlc.lowering.analysis.borders import bordered_pieces

MAX_PLAIN_WEIGHT = 3  # atoms in a call that stays as it is, such as min(n, m) or the max(0, n - 2) of a slice


def _is_worth_naming(call: Call) -> bool:
    is_clamped_variable = call.name == "max" and all(e == 0 or isinstance(e.atom, Var) for e in call.args)
    is_strided_size = call.name == "floordiv" and call.args[1].value is not None and call.bounds[0] >= 0
    return call.name == "broadcast" or is_clamped_variable or is_strided_size or call.weight > MAX_PLAIN_WEIGHT


class NamedSizes(ten.Sizes):
    """Another view of the sizes in one block. Its fusions must be visited in order."""

    def __init__(self, sizes: ten.Sizes) -> None:
        super().__init__()
        self._sizes = sizes
        self._atoms: dict[Atom, Expr] = {}
        self._fusion: Operation | None = None  # before which new names are defined

    def shape(self, value: SSAValue) -> Shape:
        return tuple(map(self._shortened, self._sizes.shape(value)))

    def read(self, op: IndexedOp) -> Groups:
        return tuple(tuple(map(self._shortened, group)) for group in self._sizes.read(op))

    def apply_to(self, fusion: ten.FusionOp) -> bool:
        """Restate the fusion's ops in the names, if it has any use for them and they hide nothing from its plan."""
        self._fusion = fusion
        ops = [op for op in fusion.body.block.ops if isinstance(op, ten.TensorOp)]
        shapes = (self._sizes.shape(tensor) for op in ops for tensor in (op.result, *op.tensors))
        if not any(any(size.calls()) for shape in shapes for size in shape):
            return False
        if not all(map(self._is_consistent, ops)):
            return False
        for op in ops:
            if isinstance(op, IndexedOp) and (groups := self.read(op)) != self._sizes.read(op):
                op.rebind(groups)
        return True

    def _is_consistent(self, op: ten.TensorOp) -> bool:
        derived = op.shape([self.shape(tensor) for tensor in op.tensors], self.exprs(op))
        pieces, planned = ([piece.tensor for piece in bordered_pieces(op, sizes)] for sizes in (self, self._sizes))
        return derived == self.shape(op.result) and pieces == planned

    def _shortened(self, e: Expr) -> Expr:
        if not any(e.calls()):
            return e
        terms = (algebra.product(map(self._named, monomial)) * factor for monomial, factor in e.terms.items())
        return algebra.total(terms)

    def _named(self, atom: Atom) -> Expr:
        if isinstance(atom, Var):
            return atom.expr
        if atom not in self._atoms:
            e = algebra.FUNCTIONS[atom.name](*map(self._shortened, atom.args))
            if isinstance(call := e.atom, Call) and _is_worth_naming(call):
                assert self._fusion is not None
                name = loop.LetOp(e)
                name.location = self._fusion.location
                Rewriter.insert_op(name, InsertPoint.before(self._fusion))
                e = self._sizes(name.result)
            self._atoms[atom] = e
        return self._atoms[atom]
