"""Matrix products and convolution, where the peers call tuned libraries."""

from collections.abc import Callable

from harness.spec import Array, Inputs, Namespace, Rng, Workload, normal
from workloads.fusion import softmax

LAYERS = ((784, 512), (512, 512), (512, 10))


def matmul(xp: Namespace, a: Array, b: Array) -> Array:
    return a @ b


def matvec(xp: Namespace, a: Array, v: Array) -> Array:
    return a @ v


def mlp(xp: Namespace, x: Array, w1: Array, b1: Array, w2: Array, b2: Array, w3: Array, b3: Array) -> Array:
    x = xp.maximum(x @ w1 + b1, 0.0)
    x = xp.maximum(x @ w2 + b2, 0.0)
    return x @ w3 + b3


def attention(xp: Namespace, q: Array, k: Array, v: Array) -> Array:
    return softmax(xp, (q @ xp.permute_dims(k, (0, 2, 1))) * q.shape[-1] ** -0.5) @ v


def conv3x3(xp: Namespace, x: Array, w: Array) -> Array:
    return xp.conv(x, w, stride=1, padding=1)


def of_shapes(*shapes: tuple[int, ...]) -> Callable[[Rng], Inputs]:
    return lambda rng: tuple(normal(rng, *shape) for shape in shapes)


def mlp_inputs(rng: Rng) -> Inputs:
    inputs = [normal(rng, 64, 784)]
    for rows, columns in LAYERS:
        inputs += [normal(rng, rows, columns, scale=rows**-0.5), normal(rng, columns, scale=0.1)]
    return tuple(inputs)


def conv_inputs(rng: Rng) -> Inputs:
    return normal(rng, 1, 64, 56, 56), normal(rng, 64, 64, 3, 3, scale=1 / 24)


WORKLOADS = [
    Workload("dense", matmul, of_shapes((1024, 1024), (1024, 1024)), atol=1e-3, multiply_adds=1024**3),
    Workload("dense", matvec, of_shapes((4096, 4096), (4096,)), atol=1e-3, multiply_adds=4096**2),
    Workload("dense", mlp, mlp_inputs, atol=1e-4, multiply_adds=64 * sum(rows * columns for rows, columns in LAYERS)),
    Workload("dense", attention, lambda rng: tuple(normal(rng, 3, 8, 256, 64)), multiply_adds=2 * 8 * 256**2 * 64),
    Workload("dense", conv3x3, conv_inputs, atol=1e-4, multiply_adds=56**2 * 64**2 * 9),
]
