"""An ONNX model and a TensorFlow graph that loop over small tensors: eight masses on springs whose force saturates.

The motion never settles, so the result shows whether every step was taken. The step count is an input.
"""

import numpy as np

from harness.spec import Array, Feeds, Rng, normal
from models import Sample

MASSES = 8
STEPS = 10_000
DT = 1e-3
STIFFNESS = (2 * np.eye(MASSES) - np.eye(MASSES, k=1) - np.eye(MASSES, k=-1)).astype(np.float32)


def start(rng: Rng) -> Feeds:
    return {"steps": np.array(STEPS, np.int64), "x": normal(rng, 1, MASSES), "v": normal(rng, 1, MASSES, scale=0.1)}


def simulate(steps: np.ndarray, x: np.ndarray, v: np.ndarray) -> Feeds:
    for _ in range(steps):
        v = v - DT * np.tanh(x @ STIFFNESS)
        x = x + DT * v
    return {"position": x, "velocity": v}


def onnx_loop(rng: Rng) -> Sample:
    from handwritten.onnx_text import graph

    row = f"float[1, {MASSES}]"
    nodes = f"""
    position, velocity = Loop(steps, "", x, v) <
        body = step (int64 i, bool go, {row} x0, {row} v0) => (bool more, {row} x1, {row} v1) {{
            more = Identity(go)
            stretch = MatMul(x0, stiffness)  force = Tanh(stretch)
            dv = Mul(dt, force)  v1 = Sub(v0, dv)
            dx = Mul(dt, v1)  x1 = Add(x0, dx)
        }}
    >
    """
    model, feeds = graph(nodes, start(rng), f"{row} position, {row} velocity", stiffness=STIFFNESS, dt=DT)
    return Sample(model.SerializeToString(), feeds, simulate(**feeds))


def tensorflow_loop(rng: Rng) -> Sample:
    import tensorflow as tf

    def step(i: Array, x: Array, v: Array) -> tuple[Array, ...]:
        v = v - DT * tf.tanh(x @ STIFFNESS)
        return i + 1, x + DT * v, v

    feeds = start(rng)
    with tf.Graph().as_default() as graph:
        steps, x, v = (tf.compat.v1.placeholder(array.dtype, array.shape, name) for name, array in feeds.items())
        _, x, v = tf.while_loop(lambda i, *_: i < steps, step, (tf.zeros_like(steps), x, v))
        tf.identity(x, "position")
        tf.identity(v, "velocity")
    return Sample(graph.as_graph_def().SerializeToString(), feeds, simulate(**feeds))
