import pytest

from mlc.dialects import text
from mlc.dialects.equivalence import structurally_equal

PROGRAM = """
func.func @main(%x: tensor<?xf32> {mlc.shape = ["n"]}, %y: tensor<?xf32> {mlc.shape = ["n"]}) -> tensor<?xf32> {
  %n = ten.dim %x axis 0 : tensor<?xf32>
  %m = ten.dim %y axis 0 : tensor<?xf32>
  %zero = ten.constant dense<0.0> : tensor<f32>
  %unused = ten.cast %x : tensor<?xf32> -> tensor<?xi8>
  %r = ctl.for %i = 0 to %n + %m * 2 carry(%a = %x : tensor<?xf32>) {
    %b = ten.sub %a, %y : tensor<?xf32>
    ctl.yield %b : tensor<?xf32>
  }
  func.return %r : tensor<?xf32>
}
"""


def equal_after(old, new):
    assert old in PROGRAM
    return structurally_equal(text.parse(PROGRAM, "a.mlir"), text.parse(PROGRAM.replace(old, new), "b.mlir"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%x", "%renamed"),
        ("@main", "@other"),
        ('"n"', '"rows"'),
        ("\n", "\n\n  "),
        ("tensor<f32>", 'tensor<f32> loc("model.py":3:0)'),
        ("%n + %m * 2", "%m + %n + %m"),
    ],
)
def test_names_locations_and_spelling_do_not_count(old, new):
    assert equal_after(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("dense<0.0>", "dense<-0.0>"),
        ("tensor<f32>", "tensor<f64>"),
        ("xi8>", "xi32>"),
        ("xi8>", "xui8>"),
        ("ten.sub", "ten.add"),
        ("%a, %y", "%y, %a"),
        ("%n + %m * 2", "%m + %n * 2"),
        (" carry", " step 2 carry"),
        ('["n"]})', '["m"]})'),
        ("func.return %r", "func.return %x"),
    ],
)
def test_types_constants_and_structure_count(old, new):
    assert not equal_after(old, new)
