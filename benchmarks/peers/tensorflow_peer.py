"""TensorFlow's own executor, for a GraphDef. It runs models only."""

from functools import partial
from pathlib import Path

import tensorflow as tf

from harness.spec import Feeds
from peers import Program

VERSION = tf.__version__
HANDWRITTEN = "tensorflow"


def load_model(path: Path, feeds: Feeds, outputs: list[str], threads: int) -> Program:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    # Its best case for small tensors: the nodes run one after another on the caller's thread, with no scheduling.
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=-1)
    config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    session = tf.compat.v1.Session(graph=graph, config=config)
    call = session.make_callable([f"{name}:0" for name in outputs], [f"{name}:0" for name in feeds])
    return Program(partial(call, *feeds.values()))
