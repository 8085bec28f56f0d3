"""An attribute is followed or refused. The sweep compares those that are followed with TensorFlow."""

import pytest

import mlc
from tests.importers.tensorflow.text import X, floats, load, node, placeholder


def test_an_unknown_attribute_is_refused_with_its_node():
    with pytest.raises(mlc.UnsupportedError, match=r"attribute 'saturate' is not supported(.|\n)*node 'y' \(Neg\)"):
        load(X, node("y", "Neg", "x", saturate="b: true"))


def test_types_and_the_notes_of_tools_are_accepted():
    module = load(X, node("y", "Neg", "x", T="type: DT_FLOAT", _XlaCompile="b: true"))
    assert mlc.compile(module)(floats(1, -2)).tolist() == [-1, 2]


def test_an_attribute_that_is_supported_only_at_its_default():
    def convolution(batch_dims):
        operands = placeholder("x", "FLOAT", 1, 3, 3, 1), placeholder("w", "FLOAT", 2, 2, 1, 1)
        window = {"strides": "list { i: [1, 1, 1, 1] }", "padding": 's: "VALID"'}
        return load(*operands, node("y", "Conv", "x", "w", batch_dims=f"i: {batch_dims}", **window))

    assert convolution(1).outputs[0].shape == (1, 2, 2, 1)
    with pytest.raises(mlc.UnsupportedError, match="attribute 'batch_dims' is not supported, unless it is 1"):
        convolution(2)
