"""For the functions that handle a user's own arrays, and call a user's own functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from mlc.frontend.arrays.dispatch import DEFINITIONS, on_arrays
from mlc.frontend.control.branches import require_callable
from mlc.frontend.tracing.trace import current, library_code

_F = TypeVar("_F", bound=Callable[..., Any])


def user_level(function: _F) -> _F:
    """Define one of NumPy's functions on a user's own arrays, which are not converted to tracers and back.

    The function is written as a user would write it, so its results are views, or one array twice, where NumPy's are.
    """
    DEFINITIONS[function.__name__] = wrapped = on_arrays(function)
    return wrapped


class Callback:
    """A user's function, with the arguments that it takes after those that mlc gives it.

    The conversion of arguments to tracers does not look inside a `Callback`, so these stay the user's own arrays.
    """

    def __init__(self, function: Any, what: str, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None):
        require_callable(function, what)
        self.function: Callable[..., Any] = function
        self.args = args
        self.kwargs = kwargs or {}

    def __call__(self, *leading: Any, **named: Any) -> Any:
        """Call the function.

        It takes and gives a user's values, which the caller converts with `thawed` and `frozen`.
        """
        with library_code(False):
            return current().host.call(self.function, (*leading, *self.args), {**self.kwargs, **named})
