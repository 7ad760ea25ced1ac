"""Neural posterior estimation with a truncated prior (Deistler et al. 2022).

It serves many parameters, and an encoder that the user names.
Each round draws from the prior within a smaller box around the posterior. Inside the last box all
proposals are proportional to the prior, so the plain loss stays right, and so it does where runs
fail. Parameters that are no targets keep their prior, and are marginalised by being left out.
"""

from contextlib import suppress
from typing import final

import numpy as np
import pandas as pd

from credibly.errors import InputError
from credibly.estimators.neural.regressor import NeuralRegressor
from credibly.posterior import Array
from credibly.workflow.inference.compressor import readings
from credibly.workflow.inference.estimate import Estimate, Question, is_held
from credibly.workflow.inference.simulations import Runs

TAIL, MARGIN = 0.002, 0.15
"""A box reaches past the posterior's quantiles at this level, by this share of their distance."""
MOST_WIDENINGS = 8
ENOUGH_INSIDE = 400
"""With so many simulations in the box, those outside it only distract."""


@final
class ByPosterior(Estimate):
    def __init__(self, question: Question, runs: Runs, final: bool) -> None:
        self.question, columns = question, question.columns
        runs = runs[~np.isnan(runs.box).any(axis=(1, 2))]
        self.box = np.array([runs.box[:, 0].max(axis=0), runs.box[:, 1].min(axis=0)])
        runs = runs[runs.worked]
        inside = ((runs.theta >= self.box[0]) & (runs.theta <= self.box[1])).all(axis=1)
        limits = np.array([(link.low, link.high) for link in question.links]).T
        if inside.sum() >= ENOUGH_INSIDE:
            runs, inside, limits = runs[inside], inside[inside], self.box.clip(*limits)
        held = is_held(runs)
        self.near = runs[held & inside] if (held & inside).any() else runs[held]
        theta = pd.DataFrame(runs.theta[:, columns], columns=question.targets)
        options = {
            "bounds": dict(zip(question.targets, map(tuple, limits.T[columns]), strict=True)),
            "discrete": {name: question.prior.discrete[name] for name in question.targets},
            "folds": None if final else 0,
            "random_state": question.seed,
        }
        fits = []
        for read in readings(question):
            model = NeuralRegressor(question.encoder, **options)  # type: ignore[arg-type]
            model.fit(read(runs.x), theta, validation=np.flatnonzero(held))
            fits.append((min(epoch["validation"] for epoch in model.history_), model, read))
        _, self.model, self.read = min(fits, key=lambda fit: fit[0])
        self.posterior = self.model.predict_posterior(self.read(question.observed[None]))
        self.description = f"a learned posterior (encoder {self.model.settings_.encoder})"

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        box, columns = self.box.copy(), self.question.columns
        low, high = self.posterior.quantile([TAIL, 1 - TAIL])[0]
        grids = [self.question.links[j].lattice for j in columns]
        margin = MARGIN * (high - low) + [grid.step / grid.divisor if grid else 0 for grid in grids]
        wanted = np.array([low - margin, high + margin])
        overlaps = (wanted[0] < box[1, columns]) & (wanted[1] > box[0, columns])
        box[:, columns] = np.where(overlaps, wanted.clip(*box[:, columns]), box[:, columns])
        for _ in range(MOST_WIDENINGS):
            with suppress(InputError):  # a joint prior has too little mass in it to draw from
                return self.question.prior.sample(count, rng, (box[0], box[1])), box
            box[:, columns] += np.outer([-0.25, 0.25], np.ptp(box[:, columns], axis=0))
            box = box.clip(*self.box)
        return self.question.prior.sample(count, rng, (self.box[0], self.box[1])), self.box

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.posterior.sample(count, rng)[0]

    def predictive(self, count: int, rng: np.random.Generator) -> Array:
        """The other parameters come from the prior, which only widens the prediction."""
        theta = self.question.prior.sample(count, rng)
        theta[:, self.question.columns] = self.sample(count, rng)
        return theta

    def ranks(self, rng: np.random.Generator) -> Array:
        post = self.model.predict_posterior(self.read(self.near.x))
        truth = self.near.theta[:, self.question.columns]
        below, upto = post.cdf(np.nextafter(truth, -np.inf)), post.cdf(truth)
        return below + (upto - below) * rng.random(truth.shape)

    def summarise(self, x: Array) -> Array:
        return self.model.coder_.code(self.read(x)).summarise()
