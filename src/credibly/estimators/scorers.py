"""scikit-learn scorers of whole distributions. As with all its scorers, higher is better.

>>> search = GridSearchCV(DDRRegressor(), {"depth": [2, 4]}, scoring=neg_crps)  # doctest: +SKIP
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from credibly.diagnostics import crps
from credibly.errors import InputError
from credibly.posterior import Posterior
from credibly.posterior.named import row_labels


def predict_posterior(estimator: Any, X: Any) -> Posterior:
    """The posterior of a fitted model, also from inside a `Pipeline` or a search."""
    if hasattr(estimator, "predict_posterior"):
        return estimator.predict_posterior(X)
    if isinstance(estimator, Pipeline):
        labels = row_labels(X)
        for _, step in estimator.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        post = predict_posterior(estimator[-1], X)
        if post.labels is None and labels is not None and len(labels) == len(post):
            return replace(post, labels=labels)  # a step gave an array, whose rows keep their order
        return post
    if hasattr(estimator, "best_estimator_"):
        return predict_posterior(estimator.best_estimator_, X)
    raise InputError(
        f"{type(estimator).__name__} gives no posterior: use a probabilistic model, a Pipeline "
        "that ends in one, or a search that was fitted with refit"
    )


def neg_nll(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The mean joint log density of the true values."""
    return float(np.average(predict_posterior(estimator, X).log_prob(y), weights=sample_weight))


def neg_crps(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the mean continuous ranked probability score, over the rows and the targets."""
    scores = crps(predict_posterior(estimator, X), y).mean(axis=1)
    return -float(np.average(scores, weights=sample_weight))
