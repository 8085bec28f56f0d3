"""The `llx` dialect: LLVM instructions that xDSL's `llvm` dialect lacks, or its `arith` refuses on vectors."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType, StringAttr, VectorType, i64
from xdsl.dialects.llvm import LLVMPointerType
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from mlc.base.abi import MAX_CHECK_VALUES
from mlc.base.dtypes import BOOL, I32, is_float
from mlc.base.errors import RUNTIME_ERRORS
from mlc.dialects import types
from mlc.dialects.attributes import IntsAttr, NumberAttr, WordAttr
from mlc.dialects.index import Op

pointer = LLVMPointerType()

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = tuple("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split())
CASTS = tuple("trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp bitcast inttoptr ptrtoint".split())
# (sums, a, b), all vectors of i32. Each lane of a and of b is a group of narrow integers, whose products are added to
# that lane of the sums. In "u8s7", the integers of b are at most 64 from 0.
DOT_PRODUCTS = ("dot.u8s8", "dot.u8s7", "dot.s8s8", "dot.s16s16")
# LLVM ends the process on an intrinsic that its target lacks, so only these are allowed.
INTRINSICS = (
    *("fptosi.sat", "fptoui.sat", "ctpop", "cttz", "ldexp", "memcpy"),
    *("masked.load", "masked.store", "masked.gather", "masked.scatter"),
    *(f"vector.reduce.{name}" for name in ("add", "mul", "and", "or", "smin", "smax", "umin", "umax")),
    *DOT_PRODUCTS,
    "gather_by_lane",  # (base, offsets, room for them on the stack): an unmasked gather, as one load for each lane
    "watch",  # (address): whether a word that another thread may write is not 0, which is seldom so
    "prefetch",  # (address), for reading, into the second-level cache
    "opaque",  # (i64): the same number, of which LLVM's strength reduction knows nothing
    "spin",  # the target's hint for a busy wait
)


def _verify_word(word: WordAttr | StringAttr, choices: Sequence[str]) -> None:
    if word.data not in choices:
        raise VerifyException(f"unknown '{word.data}': choose from {', '.join(choices)}")


@irdl_op_definition
class CompareOp(Op):
    """`llx.cmp olt %a, %b : vector<8xf32>, vector<8xf32> -> vector<8xi1>`"""

    name = "llx.cmp"
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    result = result_def(VectorType)
    predicate = prop_def(WordAttr)
    traits = traits_def(Pure())
    assembly_format = "$predicate operands attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> None:
        self.setup([lhs, rhs], [types.register_type(BOOL, types.lanes_of(lhs))], predicate=WordAttr(predicate))

    def verify_(self) -> None:
        _verify_word(self.predicate, FLOAT_PREDICATES if is_float(types.dtype_of(self.lhs)) else INTEGER_PREDICATES)


@irdl_op_definition
class SelectOp(Op):
    """Chooses lane by lane: `llx.select %on, %a, %b : vector<8xi1>, vector<8xf32>, vector<8xf32> -> vector<8xf32>`."""

    name = "llx.select"
    condition = operand_def(VectorType)
    if_true = operand_def(VectorType)
    if_false = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        self.setup([condition, if_true, if_false], [if_true.type])


@irdl_op_definition
class CastOp(Op):
    """Any of LLVM's casts: `llx.cast sext %x : vector<8xi32> -> vector<8xi64>`."""

    name = "llx.cast"
    input = operand_def()
    result = result_def()
    kind = prop_def(WordAttr)
    traits = traits_def(Pure())
    assembly_format = "$kind $input attr-dict `:` type($input) `->` type($result)"

    def __init__(self, kind: str, value: SSAValue, result: Attribute) -> None:
        self.setup([value], [result], kind=WordAttr(kind))

    def verify_(self) -> None:
        _verify_word(self.kind, CASTS)


@irdl_op_definition
class SplatOp(Op):
    """One scalar in every lane: `llx.splat %x : f32 -> vector<8xf32>`."""

    name = "llx.splat"
    input = operand_def()
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def __init__(self, value: SSAValue, result: Attribute) -> None:
        self.setup([value], [result])


@irdl_op_definition
class StepOp(Op):
    """Each lane's own number: `llx.step : vector<8xi32>`."""

    name = "llx.step"
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, result: Attribute) -> None:
        self.setup(results=[result])


@irdl_op_definition
class ShuffleOp(Op):
    """Picks lanes of two vectors: `llx.shuffle %a, %b lanes [0, 4] : vector<4xf32>, vector<4xf32> -> vector<2xf32>`."""

    name = "llx.shuffle"
    first = operand_def(VectorType)
    second = operand_def(VectorType)
    result = result_def(VectorType)
    lanes = prop_def(IntsAttr)
    traits = traits_def(Pure())
    assembly_format = "operands `lanes` $lanes attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, first: SSAValue, second: SSAValue, lanes: tuple[int, ...]) -> None:
        self.setup([first, second], [types.register_type(types.dtype_of(first), len(lanes))], lanes=IntsAttr(lanes))


@irdl_op_definition
class LaneOp(Op):
    """One lane of a vector: `llx.lane %v[%i] : vector<8xf32>, i32 -> f32`."""

    name = "llx.lane"
    input = operand_def(VectorType)
    lane = operand_def(IntegerType)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$input `[` $lane `]` attr-dict `:` type($input) `,` type($lane) `->` type($result)"

    def __init__(self, vector: SSAValue, lane: SSAValue) -> None:
        self.setup([vector, lane], [types.scalar_type(types.dtype_of(vector))])


@irdl_op_definition
class IntrinsicOp(Op):
    """An LLVM intrinsic from a fixed list: `llx.intrinsic "fptosi.sat"(%x) : (f32) -> i32`."""

    name = "llx.intrinsic"
    arguments = var_operand_def()
    outputs = var_result_def()
    intrinsic = prop_def(StringAttr)
    assembly_format = "$intrinsic `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"

    def __init__(self, intrinsic: str, arguments: Sequence[SSAValue], results: Sequence[Attribute]) -> None:
        self.setup(arguments, results, intrinsic=StringAttr(intrinsic))

    def verify_(self) -> None:
        _verify_word(self.intrinsic, INTRINSICS)
        if self.intrinsic.data in DOT_PRODUCTS:
            words = types.register_type(I32, types.lanes_of(self.outputs[0]) if self.outputs else 1)
            if (*self.operand_types, *self.result_types) != (words,) * 4 or not isinstance(words, VectorType):
                raise VerifyException("a dot product takes three vectors of i32, and gives one")


@irdl_op_definition
class OffsetOp(Op):
    """getelementptr with one index, or with a vector of them: `llx.offset %p[%i] of f32 : i64 -> !llvm.ptr`.

    A vector of pointers is typed as a vector of i64, and only the gather and scatter intrinsics take one.
    """

    name = "llx.offset"
    base = operand_def(pointer)
    offset = operand_def()
    result = result_def()
    element = prop_def()
    traits = traits_def(Pure())
    assembly_format = "$base `[` $offset `]` `of` $element attr-dict `:` type($offset) `->` type($result)"

    def __init__(self, base: SSAValue, offset: SSAValue, element: Attribute) -> None:
        lanes = types.lanes_of(offset)
        self.setup([base, offset], [pointer if lanes == 1 else VectorType(i64, [lanes])], element=element)


@irdl_op_definition
class AtomicOp(Op):
    """A sequentially consistent atomicrmw, or load: `llx.atomic add %pointer, %one`."""

    name = "llx.atomic"
    address = operand_def(pointer)
    value = operand_def(i64)
    result = result_def(i64)
    kind = prop_def(WordAttr)
    assembly_format = "$kind $address `,` $value attr-dict"

    def __init__(self, kind: str, address: SSAValue, value: SSAValue) -> None:
        self.setup([address, value], [value.type], kind=WordAttr(kind))

    def verify_(self) -> None:
        _verify_word(self.kind, ("add", "xchg", "load"))


@irdl_op_definition
class CallOp(Op):
    """Calls the function at an address: `llx.call %f(%x) : (i64) -> i32`."""

    name = "llx.call"
    address = operand_def(i64)
    arguments = var_operand_def()
    outputs = var_result_def()
    assembly_format = "$address `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"

    def __init__(self, address: SSAValue, arguments: Sequence[SSAValue], results: Sequence[Attribute]) -> None:
        self.setup([address, *arguments], results)


@irdl_op_definition
class FailOp(Op):
    """Records an error in the frame: `llx.fail bounds "index {0}" in %frame (%i)`. Printing numbers the sites."""

    name = "llx.fail"
    frame = operand_def(pointer)
    values = var_operand_def(i64)
    error = prop_def(WordAttr)
    message = prop_def(StringAttr)
    assembly_format = "$error $message `in` $frame `(` $values `)` attr-dict"

    def __init__(self, error: str, message: str, frame: SSAValue, values: Sequence[SSAValue]) -> None:
        self.setup([frame, *values], error=WordAttr(error), message=StringAttr(message))

    def verify_(self) -> None:
        _verify_word(self.error, tuple(RUNTIME_ERRORS))
        if len(self.values) > MAX_CHECK_VALUES:
            raise VerifyException(f"a message can show at most {MAX_CHECK_VALUES} values")


@irdl_op_definition
class TickOp(Op):
    """In a profile, the time from here on belongs to this number: `llx.tick 3`. Otherwise it does nothing."""

    name = "llx.tick"
    number = prop_def(NumberAttr)
    assembly_format = "$number attr-dict"

    def __init__(self, number: int) -> None:
        self.setup(number=NumberAttr(number))


LLVMExtension = Dialect(
    "llx",
    [
        *(CompareOp, SelectOp, CastOp, SplatOp, StepOp, ShuffleOp, LaneOp, IntrinsicOp),
        *(OffsetOp, AtomicOp, CallOp, FailOp, TickOp),
    ],
)
