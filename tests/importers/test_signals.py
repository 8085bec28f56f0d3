"""Complex numbers and Fourier transforms in TensorFlow graphs and TFLite files, against those runtimes."""

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same, lines, sample
from tests.importers.tflite import litert

pytestmark = pytest.mark.slow

X = sample("float32", 2, 4, 8)
EXPRESSIONS = lines("""
    tf.signal.fft(z); tf.signal.ifft2d(z); tf.signal.fft3d(z); tf.signal.rfft(x, [5]); tf.signal.rfft2d(x, [8, 4])
    tf.signal.irfft(z); tf.signal.irfft(z, [7]); tf.signal.irfft2d(tf.signal.rfft2d(x)); tf.signal.rfft3d(x)
    tf.signal.stft(x, 4, 2); tf.math.real(z); tf.math.imag(z); tf.math.angle(z); tf.abs(z); tf.math.conj(z)
    z * (2 - 1j) / (z + 9j); tf.exp(z); tf.sqrt(z); tf.math.squared_difference(z, 1j); tf.reduce_mean(z, 1); tf.sign(z)
    tf.matmul(z, z, adjoint_a=True); tf.matmul(z[0], z[1], transpose_b=True); tf.linalg.adjoint(z); tf.math.cumsum(z)
    tf.cast(z, tf.complex128); tf.bitcast(z, tf.float32); tf.bitcast(x[..., :2], tf.complex64); tf.reduce_prod(z, 0)
    z[0, 0, :2] + tf.constant([1j, 2], tf.complex64); tf.math.divide_no_nan(z, z * tf.cast(x > 0, z.dtype))
    tf.sigmoid(z); tf.math.rsqrt(z + 9); tf.pow(z, 2); tf.equal(z, 0); tf.pad(z, [[0, 0], [1, 0], [0, 0]])
""")


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow", reason='needs the extra "oracles"')


def test_tensorflow(tf):
    def results(x):
        names = {"tf": tf, "x": x, "z": tf.complex(x, x[::-1] + 1)}
        return [eval(expression, names) for expression in EXPRESSIONS]

    function = tf.function(results, autograph=False).get_concrete_function(tf.TensorSpec(X.shape))
    module = mlc.load(function.graph.as_graph_def(), outputs=[y.name for y in function.outputs])
    for expression, ours, theirs in zip(EXPRESSIONS, mlc.compile(module)(X), function(X), strict=True):
        assert_same(ours, theirs.numpy(), ulps=16, scale=np.abs(theirs).max(), what=expression)


def test_tflite(tf):
    def features(x):
        spectrum = tf.signal.rfft2d(x, [2, 16])
        return tf.concat([tf.abs(spectrum), tf.math.real(spectrum), tf.math.imag(spectrum)], 0)

    function = tf.function(features, autograph=False).get_concrete_function(tf.TensorSpec(X.shape))
    file = tf.lite.TFLiteConverter.from_concrete_functions([function], function).convert()
    [[theirs]] = litert.stream(file, [[X]])
    assert_same(mlc.compile(mlc.load(file))(X), theirs, ulps=16, scale=np.abs(theirs).max())
