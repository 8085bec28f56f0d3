"""What the readers of XGBoost's and LightGBM's files share: trees that come one by one, and the module's ports."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from mlc.base.dtypes import F32, F64, I64, Array, DType
from mlc.base.errors import ArgumentError, FileError, Place, UnsupportedError
from mlc.base.spec import Spec
from mlc.frontend import functions as fn
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.ports import Inputs, Outputs, unknown_name
from mlc.importers.trees.forest import Forest
from mlc.modules.module import Module

_INPUT = "x"
_OUTPUTS: tuple[str, ...] = ("prediction", "margin")


@contextmanager
def malformed(file: str, part: str) -> Generator[None]:
    """Turn the errors of picking apart a part of the model into a `FileError` that names the file and the part.

    Anything that a file should say may be absent or of another type.
    """
    try:
        yield
    except UnsupportedError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise FileError(f"{file}: {part} is malformed: {reason}") from None


def joined(trees: Sequence[Forest]) -> Forest:
    """One forest of them all. The splits keep their order, and so do the leaves."""
    split_starts = np.cumsum([0, *(tree.split_count for tree in trees)])
    leaf_starts = split_starts[-1] + np.cumsum([0, *(tree.leaf_count for tree in trees)])

    def renumbered(position: int, nodes: Array) -> Array:
        splits = trees[position].split_count
        return np.where(
            nodes < splits, nodes + int(split_starts[position]), nodes - splits + int(leaf_starts[position])
        )

    return Forest(
        features=np.concatenate([tree.features for tree in trees]),
        thresholds=np.concatenate([tree.thresholds for tree in trees]),
        takes_missing=np.concatenate([tree.takes_missing for tree in trees]),
        children=np.concatenate([renumbered(position, tree.children) for position, tree in enumerate(trees)]),
        sets={
            int(start + split): members
            for start, tree in zip(split_starts, trees, strict=False)
            for split, members in tree.sets.items()
        },
        roots=np.concatenate([renumbered(position, tree.roots) for position, tree in enumerate(trees)]),
        leaf_count=int(leaf_starts[-1] - split_starts[-1]),
    )


def with_derived_columns(
    x: Tracer, features: Array, is_derived: Array, derive: Callable[[Tracer], Tracer]
) -> tuple[Tracer, Array]:
    """Add a column for each function of a feature that splits test. Return the rows, and each split's column."""
    if not is_derived.any():
        return x, features
    sources, positions = np.unique(features[is_derived], return_inverse=True)
    columns = features.astype(I64)
    columns[is_derived] = x.shape[1] + positions
    return fn.concatenate([x, derive(fn.take(x, sources, 1))], 1), columns


def module_of(
    file: str,
    declared: tuple[int, DType],
    predict: Callable[[Tracer], tuple[Tracer, Tracer]],
    inputs: Inputs,
    outputs: Outputs,
) -> Module:
    """The module of a booster, from rows of features to the prediction, the margin, or both.

    `declared` is the count of features and their dtype. `predict` gives the prediction and the margin. A result with
    one column is a vector, as in the libraries.
    """
    spec = _input_spec(file, *declared, inputs or {})
    if unknown := [name for name in outputs or () if name not in _OUTPUTS]:
        raise unknown_name(file, "output", unknown[0], _OUTPUTS)
    with location(Place(file, 0)), placing(), building() as builder:
        results = dict(zip(_OUTPUTS, predict(builder.input(_INPUT, spec.shape, spec.dtype)), strict=True))
        wanted = {name: results[name] for name in outputs or _OUTPUTS[:1]}
        return builder.finish(**{name: y[:, 0] if y.shape[1] == 1 else y for name, y in wanted.items()})


def _input_spec(file: str, features: int, dtype: DType, inputs: Mapping[str, Spec | None]) -> Spec:
    if unknown := inputs.keys() - {_INPUT}:
        raise unknown_name(file, "input", min(unknown), [_INPUT])
    spec = inputs.get(_INPUT) or Spec(("rows", features), dtype)
    if spec.dtype not in (F32, F64) or tuple(spec.shape[1:]) != (features,):
        raise ArgumentError(f"the input of {file} is rows of {features} float32 or float64 features, not {spec}")
    return spec
