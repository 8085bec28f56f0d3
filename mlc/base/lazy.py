"""Values that are computed when they are first needed."""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """As in Python 3.12. Before that, each has one lock for all instances: slow, and lost in a child of fork."""

    if not TYPE_CHECKING:  # which has the base class's types

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
