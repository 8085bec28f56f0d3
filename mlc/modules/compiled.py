"""What the front end knows of an executable."""

from mlc.modules.module import Module


class Compiled:
    """A module with its machine code. A function that is being traced takes the module's ops in place of that."""

    __slots__ = ("_module",)
    _module: Module


def module_of(model: Module | Compiled) -> Module:
    return model if isinstance(model, Module) else model._module  # pyright: ignore[reportPrivateUsage]
