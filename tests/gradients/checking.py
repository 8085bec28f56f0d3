"""Derivatives beside finite differences of the function as Python runs it."""

import copy

import numpy as np

import mlc


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 100)


def leaves(nest):
    return [leaf for item in nest for leaf in leaves(item)] if isinstance(nest, tuple | list) else [np.asarray(nest)]


def random_like(nest, rng):
    if isinstance(nest, tuple | list):
        return tuple(random_like(item, rng) for item in nest)
    real, imaginary = rng.standard_normal((2, *np.shape(nest)))
    return real + 1j * imaginary if np.iscomplexobj(nest) else real


def pairing(first, second):
    return sum(np.sum(a * b).real for a, b in zip(leaves(first), leaves(second), strict=True))


def difference(function, arguments, directions, step=1e-4):
    """A central difference of the fourth order."""

    def at(t):
        return leaves(function(*(x + t * step * d for x, d in zip(arguments, directions, strict=True))))

    columns = zip(at(-2), at(-1), at(1), at(2), strict=True)
    return [(a - 8 * b + 8 * c - d) / (12 * step) for a, b, c, d in columns]


def assert_derivatives(function, *arguments, plain=None, step=1e-4, **options):
    """Forward mode against finite differences, and reverse mode against forward mode."""
    rng, plain, before = np.random.default_rng(1), plain or function, copy.deepcopy(arguments)
    expected = plain(*copy.deepcopy(arguments))
    directions, weights = random_like(arguments, rng), random_like(expected, rng)

    def both(arguments, directions, weights):
        value, pullback = mlc.vjp(function, *arguments)
        return value, mlc.jvp(function, arguments, directions)[1], pullback(weights)

    value, tangent, cotangents = mlc.jit(both, **options)(arguments, directions, weights)
    for found, wanted in zip(leaves(value), leaves(expected), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11)
    for found, wanted in zip(leaves(tangent), difference(plain, arguments, directions, step), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(pairing(cotangents, directions), pairing(weights, tangent), rtol=1e-9, atol=1e-11)
    np.testing.assert_equal(arguments, before)


def assert_second_derivatives(function, x):
    """Those of the gradient of a function that gives one number."""
    gradient = mlc.grad(function)
    assert_derivatives(gradient, x, plain=mlc.jit(gradient))
