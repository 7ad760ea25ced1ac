"""The kinds of input. Each is one `Coder`, which `choose_coder` picks once for a fit."""

from credibly.estimators.inputs import arrays, fields, summaries, table
from credibly.estimators.inputs.base import OWN_ENCODER, Coder, Inputs, choose_coder

__all__ = [
    "OWN_ENCODER",
    "Coder",
    "Inputs",
    "arrays",
    "choose_coder",
    "fields",
    "summaries",
    "table",
]
