"""Lowering JAX expressions to StableHLO, and comparing what mlc makes of that with what JAX does."""

import functools
import importlib
import warnings

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same


@functools.cache
def namespace():
    jax = pytest.importorskip("jax")
    importlib.import_module("jax.scipy")

    return {
        "jax": jax,
        "jnp": jax.numpy,
        "lax": jax.lax,
        "nn": jax.nn,
        "random": jax.random,
        "jsp": jax.scipy,
        "np": np,
    }


def function_of(expressions, names):
    """A function of the named arrays that gives the value of each expression."""
    return lambda *arrays: [eval(text, namespace() | dict(zip(names, arrays, strict=True))) for text in expressions]


def check(expressions, inputs, *, shapes=None, ulps=16, scale=1.0):
    """With symbolic `shapes` for some inputs, the program is exported. Otherwise it is lowered to text."""
    jax = namespace()["jax"]
    arrays = list(inputs.values())
    jitted = jax.jit(function_of(expressions, list(inputs)), keep_unused=True)
    with jax.enable_x64(any(x.dtype.name in ("float64", "int64") for x in arrays)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wanted = jitted(*arrays)
        if shapes is None:
            source = jitted.lower(*arrays).as_text().encode()
        else:
            specs = jax.export.symbolic_args_specs(arrays, [shapes.get(name) for name in inputs])
            source = jax.export.export(jitted)(*specs).mlir_module_serialized
    executable = mlc.compile(mlc.load(source))
    results = iter(executable.run({port.name: x for port, x in zip(executable.inputs, arrays, strict=True)}).values())
    for expression, leaves in zip(expressions, wanted, strict=True):
        for want in jax.tree.leaves(leaves):
            assert_same(next(results), want, ulps=ulps, scale=scale, signed_zeros=False, what=expression)
    assert next(results, None) is None
