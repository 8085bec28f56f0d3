"""Finding the image and the windows behind an operand.

A convolution or a pool is a `ten.window`, some transposes and reshapes, and then a product or a reduction. To see which
one it is, each axis of the operand is traced back to the axes of the windows that it is made of.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.functions.windows import Slide
from mlc.writers.tflite.translator import Translator


class Factor(NamedTuple):
    """An axis of the windows, or a part of one. An `axis` of None is a broadcast."""

    axis: int | None
    size: Expr
    part: int = 0  # from the outermost on, for an axis that has been split


@dataclass
class Patches:
    """The image is [batch, spatial..., channels] along its `axes`. None stands for one of size 1 that it lacks."""

    image: SSAValue  # before it is padded
    fill: float | None  # of the padding
    axes: list[int | None]
    slides: list[Slide]  # for each spatial axis, of which there are two or three
    own_axes: list[int | None]  # for each of them, the windows' axis that runs through one window
    factors: list[list[Factor]]  # for each axis of the operand, without those of size 1

    def sources(self, operand_axes: Sequence[int]) -> list[int | None]:
        """The windows' axes that some of the operand's are made of, in order."""
        return [factor.axis for axis in operand_axes for factor in self.factors[axis]]

    def long(self, window_axes: Sequence[int | None]) -> list[int | None]:
        """The given axes of the windows, without those that have only one element."""
        present = {factor.axis for factors in self.factors for factor in factors}
        return [axis for axis in window_axes if axis is not None and axis in present]


def find(translator: Translator, operand: SSAValue) -> Patches | None:
    """The windows behind an operand, if they lie on up to three axes of an image.

    The image's other axes are its batch and its channels, in that order.
    """
    steps: list[ten.TensorOp] = []
    while isinstance(op := operand.owner, ten.TransposeOp | ten.ResizeOp | ten.SliceOp):
        steps.insert(0, op)
        operand = op.input
    if not isinstance(op, ten.WindowOp) or len(op.axes.data) > 3:
        return None
    counts = list(translator.shape(op.result))
    factors: list[list[Factor]] | None = [[Factor(axis, size)] if size != 1 else [] for axis, size in enumerate(counts)]
    for step in steps:
        factors = factors and _after(translator, step, factors)
    rank = types.rank(op.input)
    others = [axis for axis in range(rank) if axis not in op.axes.data]
    if factors is None or len(others) > (3 if len(op.axes.data) == 1 else 2):
        return None
    for factor in (factor for each in factors for factor in each if factor.axis in op.axes.data):
        if factor.part:
            return None
        counts[factor.axis or 0] = factor.size
    image, fill, lows, highs = _unpadded(translator, op.input, others)
    slides = [
        Slide(counts[own], step, dilation, lows[axis], highs[axis], counts[axis])
        for own, (axis, step, dilation) in enumerate(op.slides, rank)
    ]
    *outer, channels = [None, None, *others][-max(len(others), 2) :]
    axes = [*outer, *op.axes.data, channels]
    own_axes: list[int | None] = list(range(rank, len(counts)))
    if len(slides) == 1:
        axes = axes if len(axes) == 4 else [axes[0], None, *axes[1:]]
        height = ONE if axes[1] is None else counts[axes[1]]
        slides.insert(0, Slide(ONE, 1, 1, number=height))
        own_axes.insert(0, None)
    return Patches(image, fill, axes, slides, own_axes, factors)


def _after(translator: Translator, op: ten.TensorOp, factors: list[list[Factor]]) -> list[list[Factor]] | None:
    """The factors of a result's axes, from those of the operand's."""
    shape = translator.shape(op.result)
    if isinstance(op, ten.TransposeOp):
        return [factors[axis] for axis in op.axes.data]
    if isinstance(op, ten.ReshapeOp):
        return _regrouped([factor for each in factors for factor in each], shape)
    before = (*[ONE] * (len(shape) - len(factors)), *translator.shape(op.operands[0]))
    factors = [*([] for _ in shape[len(factors) :]), *factors]
    if isinstance(op, ten.SliceOp) and (set(translator.sizes.read(op)[0]) != {ZERO} or set(op.steps.data) != {1}):
        return None
    found: list[list[Factor]] = []
    for each, old, new in zip(factors, before, shape, strict=True):
        if old == new:
            found.append(each)
        elif isinstance(op, ten.BroadcastOp) and old == 1:
            found.append([Factor(None, new)])
        elif isinstance(op, ten.SliceOp) and _counts_windows(op, each):
            found.append([each[0]._replace(size=new)])
        else:
            return None
    return found


def _counts_windows(op: ten.SliceOp, factors: list[Factor]) -> bool:
    """Whether a slice only takes the first few windows along an axis, straight after the op that makes them."""
    source = op.input.owner
    while isinstance(source, ten.SliceOp):
        source = source.input.owner
    return isinstance(source, ten.WindowOp) and len(factors) == 1 and factors[0].axis in source.axes.data


def _regrouped(factors: list[Factor], shape: Shape) -> list[list[Factor]] | None:
    groups: list[list[Factor]] = []
    for size in shape:
        group: list[Factor] = []
        while (taken := algebra.product(factor.size for factor in group)) != size:
            if not factors:
                return None
            first = factors.pop(0)
            wanted = (size.value or 0) // (taken.value or 1) if taken.value else 0
            if first.size.value and 1 < wanted < first.size.value and first.size.value % wanted == 0:
                factors.insert(0, Factor(first.axis, first.size // wanted, first.part + 1))
                first = first._replace(size=algebra.expr(wanted))
            group.append(first)
        groups.append(group)
    return None if factors else groups


def _unpadded(
    translator: Translator, image: SSAValue, other_axes: list[int]
) -> tuple[SSAValue, float | None, Shape, Shape]:
    """What an image was before a constant border was put on its spatial axes: itself, the constant and the widths."""
    pad = image.owner
    if isinstance(pad, ten.UpdateSliceOp) and set(pad.steps.data) == {1}:
        fill = translator.views[pad.input].tensor.number
        lows = translator.sizes.read(pad)[0]
        sizes = zip(translator.shape(image), lows, translator.shape(pad.update), strict=True)
        highs = tuple(whole - low - size for whole, low, size in sizes)
        if fill is not None and all(lows[axis] == 0 and highs[axis] == 0 for axis in other_axes):
            return pad.update, fill, lows, highs
    no_widths = (ZERO,) * types.rank(image)
    return image, None, no_widths, no_widths
