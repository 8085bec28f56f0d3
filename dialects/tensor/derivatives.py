"""What a program says about its own derivatives. The first pass of every pipeline drops it."""

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from mlc.dialects.index import Op

TAPE = "mlc.tape"
"""Marks a `ten.empty` that records values for reverse mode, and later the function that has one."""


@irdl_op_definition
class WithRuleOp(Op):
    """Gives its first operands as they are. Their derivative by the other operands is that of the named rule.

    `%y = ten.with_rule "erfc" (%series, %x) : (tensor<f64>, tensor<f64>) -> tensor<f64>`

    Nothing is differentiated through the ops that computed the values. With no other operands, it stops a gradient.
    """

    name = "ten.with_rule"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    rule = prop_def(StringAttr)
    traits = traits_def(Pure())
    assembly_format = "$rule ` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"

    def __init__(self, rule: str, values: Sequence[SSAValue], arguments: Sequence[SSAValue]) -> None:
        self.setup([*values, *arguments], [value.type for value in values], rule=StringAttr(rule))

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.operands[len(self.results) :]

    def verify_(self) -> None:
        if not self.results or [value.type for value in self.values] != list(self.result_types):
            raise VerifyException("expected results, with the types of the first operands")
