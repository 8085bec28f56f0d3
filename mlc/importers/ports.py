"""The `inputs` and `outputs` that a user asks of a model."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias, TypeVar

from mlc.base.errors import ArgumentError, DomainError
from mlc.base.spec import Spec
from mlc.importers.registry import printable

Inputs: TypeAlias = Mapping[str, Spec | None] | None
"""The values to feed, in order, with a type where the user gave one. None means those that the model declares."""
Outputs: TypeAlias = list[str] | None
"""The distinct values to return, in order. None means those that the model declares."""

_Result = TypeVar("_Result")
_MAX_LISTED = 20


def unknown_name(file: str, what: str, name: str, known: Iterable[str]) -> DomainError:
    """The error for an input or an output that the model lacks, which shows those that it has."""
    names = [printable(other) for other in known]
    listed = ", ".join(names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        listed += f" and {len(names) - _MAX_LISTED} more"
    return DomainError(f"{file} has no {what} named {name!r}: its {what}s are {listed or 'none'}")


def input_types(file: str, declared: Mapping[str, Spec], inputs: Inputs) -> dict[str, Spec]:
    """The input types of a program that cannot be cut: its own, with the sizes that the user has fixed."""
    types = dict(declared)
    for name, spec in (inputs or {}).items():
        if name not in declared:
            raise unknown_name(file, "input", name, declared)
        if spec is not None and not _narrows(spec, declared[name]):
            raise ArgumentError(f"input {name!r} of {file} is {declared[name]}, so cannot be {spec}")
        types[name] = spec or declared[name]
    return types


def _narrows(spec: Spec, declared: Spec) -> bool:
    """Whether a spec has the declared dtype, rank and static sizes, so differs only where a size is dynamic."""
    if (spec.dtype, len(spec.shape)) != (declared.dtype, len(declared.shape)):
        return False
    return all(
        size == stated or not isinstance(stated, int) for size, stated in zip(spec.shape, declared.shape, strict=True)
    )


def chosen_outputs(file: str, results: Mapping[str, _Result], outputs: Outputs) -> dict[str, _Result]:
    """The results that the user has named, of a program that cannot be cut. By default they are all."""
    for name in outputs or ():
        if name not in results:
            raise unknown_name(file, "output", name, results)
    return {name: results[name] for name in outputs or results}
