"""Calibrated posterior distributions from simulations or records.

Each public name is imported at its first use, so `import credibly` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from credibly.runtime.interrupts import keep_interrupts

if TYPE_CHECKING:
    from credibly.data import read_dataset as read_dataset
    from credibly.diagnostics import evaluate as evaluate
    from credibly.errors import InputError as InputError
    from credibly.errors import UnavailableError as UnavailableError
    from credibly.estimators.bagging.ddr import DDRRegressor as DDRRegressor
    from credibly.estimators.bagging.ka import KARegressor as KARegressor
    from credibly.estimators.bagging.mean_variance import (
        MeanVarianceRegressor as MeanVarianceRegressor,
    )
    from credibly.estimators.neural.regressor import NeuralRegressor as NeuralRegressor
    from credibly.estimators.scorers import neg_crps as neg_crps
    from credibly.estimators.scorers import neg_nll as neg_nll
    from credibly.estimators.scorers import predict_posterior as predict_posterior
    from credibly.estimators.storage.modelfile import load as load
    from credibly.posterior import Posterior as Posterior
    from credibly.posterior.combining import combine as combine
    from credibly.posterior.combining import tension as tension
    from credibly.posterior.prior import Prior as Prior
    from credibly.report import write_report as write_report
    from credibly.report.inference import report_inference as report_inference
    from credibly.report.models import report_on as report_on
    from credibly.workflow.analysis.inference import analyse as analyse
    from credibly.workflow.comparison import compare as compare
    from credibly.workflow.holdout import adapt_dataset as adapt_dataset
    from credibly.workflow.holdout import fit_dataset as fit_dataset
    from credibly.workflow.inference.rounds import infer as infer
    from credibly.workflow.provenance import unseen as unseen

_HOMES = {
    "DDRRegressor": "estimators.bagging.ddr",
    "InputError": "errors",
    "KARegressor": "estimators.bagging.ka",
    "MeanVarianceRegressor": "estimators.bagging.mean_variance",
    "NeuralRegressor": "estimators.neural.regressor",
    "Posterior": "posterior",
    "Prior": "posterior.prior",
    "UnavailableError": "errors",
    "adapt_dataset": "workflow.holdout",
    "analyse": "workflow.analysis.inference",
    "combine": "posterior.combining",
    "compare": "workflow.comparison",
    "evaluate": "diagnostics",
    "fit_dataset": "workflow.holdout",
    "infer": "workflow.inference.rounds",
    "load": "estimators.storage.modelfile",
    "neg_crps": "estimators.scorers",
    "neg_nll": "estimators.scorers",
    "predict_posterior": "estimators.scorers",
    "read_dataset": "data",
    "report_inference": "report.inference",
    "report_on": "report.models",
    "tension": "posterior.combining",
    "unseen": "workflow.provenance",
    "write_report": "report",
}
_PACKAGES = ("cosmo", "data", "diagnostics", "nn", "parallel", "report")
__all__ = list(_HOMES)

keep_interrupts()


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"credibly.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'credibly' has no attribute {name!r}")
    return getattr(import_module(f"credibly.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
