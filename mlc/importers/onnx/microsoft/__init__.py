"""The `com.microsoft` operators, which ONNX Runtime's optimiser and quantisers write. Its CPU kernels define them.

The onnx package has no schemas for them, so each rule reads or refuses every attribute itself.
"""

from mlc.importers.onnx.microsoft import attention as attention
from mlc.importers.onnx.microsoft import blocks as blocks
from mlc.importers.onnx.microsoft import fused as fused
from mlc.importers.onnx.microsoft import grouped_query as grouped_query
from mlc.importers.onnx.microsoft import integers as integers
from mlc.importers.onnx.microsoft import norms as norms
