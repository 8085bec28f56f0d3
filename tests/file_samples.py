"""A small program with a large constant, for the tests of files and commands."""

import numpy as np

WEIGHTS = np.arange(100, dtype="<f4") / 4

LOOKUP = f"""\
func.func @main(%i: tensor<?xi64> {{mlc.name = "größe", mlc.shape = ["n"]}})
    -> (tensor<?xf32> {{mlc.name = "found"}}, tensor<f32> {{mlc.name = "total"}}) {{
  %table = ten.constant dense_resource<table> : tensor<100xf32>
  %found = ten.gather %table[%i] axes [0] : tensor<100xf32>, tensor<?xi64> -> tensor<?xf32> loc("model.py":12:0)
  %total = ten.reduce add %found axes [0] : tensor<?xf32> -> tensor<f32>
  func.return %found, %total : tensor<?xf32>, tensor<f32>
}}

{{-#
  dialect_resources: {{ builtin: {{ table: "0x40000000{WEIGHTS.tobytes().hex()}" }} }}
#-}}
"""


def identity(tensor_type):
    return f"func.func @main(%x: {tensor_type}) -> {tensor_type} {{\n  func.return %x : {tensor_type}\n}}\n"
