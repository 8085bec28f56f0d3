"""Tables of the functions that the interpreter has versions of its own for."""

from collections.abc import Callable
from typing import Any, TypeAlias

from mlc.frontend.python import branching, exports, libraries
from mlc.frontend.python.session import call

Handler: TypeAlias = Callable[..., Any]


class Handlers(dict[int, Handler]):
    """Each handler, by the identity of the function that it stands for.

    A handler that gives NotImplemented leaves the call to Python. One that is stored directly gets the call's arguments
    as they are, even those that are choices.
    """

    def add(self, function: Any, handler: Handler, *, unless_known: bool = False) -> None:
        """Let a handler stand for a function. It is called once for each case of an argument that is a choice.

        With `unless_known`, Python itself makes the calls whose arguments are all known.
        """

        def handle(*args: Any, **kwargs: Any) -> Any:
            def with_options(*values: Any) -> Any:
                given = values[: len(args)]
                named = dict(zip(kwargs, values[len(args) :], strict=True))
                if unless_known and exports.is_plain(values):
                    return libraries.call_pure(function, given, named)
                result = handler(*given, **named)
                return libraries.call_library(function, given, named) if result is NotImplemented else result

            return branching.by_cases(with_options, *args, *kwargs.values())

        self[id(function)] = handle

    def handles(self, function: Any, *, unless_known: bool = False) -> Callable[[Handler], Handler]:
        """`add`, as a decorator of the handler."""

        def decorate(handler: Handler) -> Handler:
            self.add(function, handler, unless_known=unless_known)
            return handler

        return decorate


def interpreted(function: Callable[..., Any], **fixed: Any) -> Handler:
    """A handler that has the interpreter run a function of the prelude, with some more arguments by name."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        return call(function, *args, **kwargs, **fixed)

    return handle
