"""For the functions that handle a user's own arrays, and call a user's own functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from mlc.frontend.arrays.dispatch import DEFINITIONS, on_arrays
from mlc.frontend.control.branches import require_callable
from mlc.frontend.tracing.trace import current, library_code

_F = TypeVar("_F", bound=Callable[..., Any])


def user_level(function: _F) -> _F:
    """Like `array_function`, except that arguments and results do not cross the boundary.

    The function is written as a user would write it, so its results are views, or one array twice, where NumPy's are.
    """
    DEFINITIONS[function.__name__] = wrapped = on_arrays(function)
    return wrapped


class Callback:
    """A user's function, with the arguments that it takes after those that mlc gives it.

    The boundary does not look inside, so these arguments stay the user's own arrays.
    """

    def __init__(self, function: Any, what: str, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None):
        require_callable(function, what)
        self.function: Callable[..., Any] = function
        self.args = args
        self.kwargs = kwargs or {}

    def __call__(self, *leading: Any, **named: Any) -> Any:
        """The arguments and the result are a user's values: `thawed` and `frozen` convert them."""
        with library_code(False):
            return current().host.call(self.function, (*leading, *self.args), {**self.kwargs, **named})
