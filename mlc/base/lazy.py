"""Values that are computed when they are first needed."""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """The lock-free `cached_property` of Python 3.12. The earlier one's lock is slow, and is lost in a forked child."""

    if not TYPE_CHECKING:  # which has the base class's types

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
