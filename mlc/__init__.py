"""mlc: an MLIR-style tensor compiler. The names in `__all__` are its public interface; the subpackages are internal.

`mlc/api.py` lists those names. It is imported, and the compiler with it, when the first of them is used. Only the
names that load and run a model come from their own modules, so that one which is in the cache starts without it.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

# First, since it notes the state of the files that the rest is about to be read from.
from mlc.base import sources as _sources  # noqa: F401  # pyright: ignore[reportUnusedImport]
from mlc.base.version import __version__ as __version__

if _TYPE_CHECKING:
    from ml_dtypes import bfloat16 as bfloat16

    from mlc.api import *  # noqa: F403
else:
    _HOMES = {
        "load": "mlc.files",
        "compile": "mlc.executable",
        "Executable": "mlc.executable",
        "Module": "mlc.modules.module",
        "Spec": "mlc.base.spec",
    }

    def _import(name: str) -> dict[str, object]:
        from importlib import import_module

        from mlc.base.collecting import without_cycle_collection

        with without_cycle_collection():
            return vars(import_module(name))

    def _load() -> None:
        """Put the public names here."""
        public = _import("mlc.api")
        names: list[str] = public["__all__"]  # pyright: ignore[reportAssignmentType]
        globals().update({name: public[name] for name in [*names, "__all__"] if name in public})

    def __getattr__(name: str) -> object:
        from importlib.util import find_spec

        if name in _HOMES:
            return globals().setdefault(name, _import(_HOMES[name])[name])
        if name == "bfloat16":
            from mlc.base.dtypes import bfloat16

            return bfloat16().type
        is_submodule = name.isidentifier() and find_spec(f"mlc.{name}") is not None
        if is_submodule or (name.startswith("_") and name != "__all__"):
            raise AttributeError(f"module 'mlc' has no attribute {name!r}")
        _load()
        from mlc.frontend.arrays.methods import refuse_attribute

        return globals()[name] if name in globals() else refuse_attribute(name)

    def __dir__() -> list[str]:
        _load()
        return [*globals(), "bfloat16"]
