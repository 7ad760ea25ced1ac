"""Heads: from a network's last outputs to a distribution over the targets. Each is one file."""

from credibly.nn.heads import cholesky, flow, mixture
from credibly.nn.heads.base import HEADS, Head, TargetMap

__all__ = ["HEADS", "Head", "TargetMap", "cholesky", "flow", "mixture"]
