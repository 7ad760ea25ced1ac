"""The posteriors of independent data: their product, and the tension between two."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from credibly.errors import InputError
from credibly.posterior.distribution import Array
from credibly.posterior.posterior import Posterior
from credibly.posterior.prior import Prior
from credibly.posterior.smc import FITTED, Mixture

DRAWS, FEWEST_BEYOND = 2**17, 30
"""With fewer of these draws beyond the point of agreement, a Gaussian tail is assumed."""


def combine(*posteriors: Posterior, prior: Any = None) -> Posterior:
    """The posterior of all their data together: Π pᵢ(θ) / prior(θ)ⁿ⁻¹, over every row of each.

    The data must be independent, given the targets that all of them have; others are marginalised.
    `prior` is the one that all were made under. By default it is the one that they record, or else
    uniform.
    """
    names = _shared(posteriors)
    recorded = [post.prior.of_any(names) for post in posteriors if post.prior]
    prior = Prior(prior).select(*names) if prior is not None else next(iter(recorded), None)
    if prior is None and any(post.is_reweighted for post in posteriors):
        raise InputError(
            "a reweighted posterior does not know its prior; combine first, and then reweight"
        )
    if prior and not all(_agree(prior, other) for other in recorded if other):
        raise InputError("these posteriors were made under different priors; reweight them to one")
    chosen = [post.select(*names) for post in posteriors]
    volumes = [np.log(post.std + 1e-300).sum(axis=1) for post in chosen]
    k = int(np.argmin([each.min() for each in volumes]))  # the narrowest row is nearest the product
    is_first = np.arange(len(chosen[k])) == volumes[k].argmin()
    first, chosen[k] = chosen[k][is_first], chosen[k][~is_first]
    others = [post for post in chosen if len(post)]
    count = sum(map(len, others))

    def log_ratio(values: Mapping[str, Array]) -> Array:
        theta = np.stack([values[name] for name in names], axis=-1)
        total = sum(
            post.log_prob(np.broadcast_to(theta, (len(post), *theta.shape))).sum(axis=0)
            for post in others
        )
        log_prior = prior.log_prob(values) if prior else np.zeros(len(theta))
        return np.where(log_prior > -np.inf, total - count * log_prior, -np.inf)

    try:
        product = first.reweight(log_ratio)
    except InputError as error:
        raise InputError(
            "these posteriors barely overlap, so their product is unknown; see `tension`"
        ) from error
    notes = tuple(dict.fromkeys(note for post in posteriors for note in post.notes))
    known = [post.novelty.max() for post in posteriors if post.strangeness]
    strangeness = (lambda rows: np.full(len(rows), max(known))) if known else None
    return replace(
        product, prior=prior, is_reweighted=False, notes=notes, labels=None, strangeness=strangeness
    )


class Tension(NamedTuple):
    """The `probability` that consistent data differ so much, and the same in Gaussian `sigmas`."""

    probability: float
    sigmas: float


def tension(first: Posterior, second: Posterior, seed: int = 0) -> Tension:
    """How far two posteriors of one row each, from independent data, disagree on their shared
    targets.

    The probability is the mass of Δ = θ₁ − θ₂ where its density is below that at Δ = 0 (Raveri and
    Doux 2021, arXiv:2105.03324). For Gaussians that is the χ² test of their means. An informative
    prior that both share makes it too mild.
    """
    if len(first) != 1 or len(second) != 1:
        raise InputError("tension takes two posteriors of one row each; pick one with post[i]")
    names, rng = _shared([first, second]), np.random.default_rng(seed)
    one, other = (post.select(*names).sample(DRAWS, rng)[0] for post in (first, second))
    difference = one - rng.permutation(other)
    is_whole = (difference == difference.round()).all(axis=0)
    difference += is_whole * rng.uniform(-0.5, 0.5, difference.shape)
    density = Mixture.fit(difference[:FITTED], [1, 4, 12])
    if len(density.weights) == 1:  # all the draws place a Gaussian better
        factor = np.linalg.cholesky(np.atleast_2d(np.cov(difference.T)))
        density = Mixture(np.ones(1), difference.mean(axis=0)[None], factor[None])
    logs, (at_zero,) = density.log_prob(difference), density.log_prob(np.zeros((1, len(names))))
    if (beyond := int(np.sum(logs < at_zero))) >= FEWEST_BEYOND:
        probability = beyond / DRAWS
        return Tension(probability, abs(float(ndtri(probability / 2))))
    edge = np.partition(logs, FEWEST_BEYOND)[FEWEST_BEYOND]
    chi2 = chdtri(len(names), FEWEST_BEYOND / DRAWS) + 2 * (edge - at_zero)
    probability = float(chdtrc(len(names), chi2))
    return Tension(probability, float(-ndtri(probability / 2) if probability else np.sqrt(chi2)))


def _shared(posteriors: Sequence[Posterior]) -> list[str]:
    """The targets that all have, without those that follow from others."""
    if not posteriors or not all(isinstance(post, Posterior) for post in posteriors):
        raise InputError("give posteriors, such as result.posterior, each as an argument")
    shared = [name for name in posteriors[0].names if all(name in p.names for p in posteriors)]
    own = [name for name in shared if not any(name in post.formulas for post in posteriors)]
    if not shared:
        raise InputError("these posteriors have no target in common")
    return own or shared


def _agree(one: Prior, other: Prior) -> bool:
    if not set(other.names) <= set(one.names):
        return False
    one = one.select(*other.names)
    draws = dict(zip(one.names, one.sample(20, 0).T, strict=True))
    return np.allclose(one.log_prob(draws), other.log_prob(draws))
