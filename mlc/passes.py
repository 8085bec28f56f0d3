"""Every pass and pipeline that can be asked for by name."""

from mlc.gradients import passes as derivatives
from mlc.lowering import pipelines
from mlc.lowering.pipelines import PIPELINES
from mlc.upstream import ConvertUpstream

__all__ = ["PASSES", "PIPELINES"]

PASSES = {ConvertUpstream.name: ConvertUpstream} | pipelines.PASSES | derivatives.PASSES
