"""`NeuralRegressor`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from credibly.errors import InputError, UnavailableError
from credibly.estimators.base import ProbabilisticRegressor
from credibly.estimators.examples import Examples
from credibly.estimators.inputs import Inputs
from credibly.estimators.inputs.domain import Domain
from credibly.estimators.links import Discrete, describe_links, find_links
from credibly.estimators.neural.adaptation import FEWEST_TO_ADAPT, adapted
from credibly.estimators.neural.calibration import DRAWS, held_out, recalibrated
from credibly.estimators.neural.fitting import Problem, encoded
from credibly.estimators.neural.predictive import Predictive
from credibly.estimators.neural.settings import FitSettings, candidates, has_pilots, resolve_options
from credibly.estimators.neural.targets import TargetCoder
from credibly.estimators.splits import Rows, check_groups, generator, split_validation
from credibly.nn.devices import seeded
from credibly.nn.layers import kl_divergence
from credibly.nn.network import Network
from credibly.posterior import Array, Bounds, Posterior, Support
from credibly.runtime.arrays import group_codes, paired_in_fit, row_labels
from credibly.runtime.files import PathLike
from credibly.runtime.threads import within_cores


class NeuralRegressor(ProbabilisticRegressor):
    """A Bayesian neural network, or an ensemble of them, for tables, spectra and density fields.

    `fit` splits off validation rows, scales the data, maximises the ELBO, keeps the best epoch and
    recalibrates. An option left at None takes the preset's value, or else one that suits the data;
    `settings_` holds them all afterwards.

    Arguments:
        encoder: "mlp" for a table, "hybrid" or "resnet18" for fields, "spectrum" for fields or
            their power spectra, or a torch module from a batch of inputs to (B, features). "auto"
            picks one of the first two.
        weights: "mnf", "flipout", "mean-field" or "point".
        head: "mixture", "gaussian", "flow", or another of `credibly.nn.heads.HEADS`.
        members: the ensemble's size.
        epochs: the most passes over the data.
        bounds: limits of targets, such as {"Omega_m": (0.1, 0.5)}; None leaves a side open. A
            target that it does not name gets the bounds that its values show. Or the `Prior` that
            the targets were drawn from, which the posteriors then record.
        discrete: whether repeated values are point masses; by default the values show that. True or
            False, or for each target that or its point masses, such as {"claim": [0]}.
        kmax: the largest wavenumber to use, in h/Mpc.
        box: the side in Mpc/h, which `kmax` needs, of fields that do not record it.
        baseline: also fit the fields' own power spectrum, for the report to compare with. By
            default only `fit_dataset` and the command line do.
        preset: "hortua" or "polar": the recipe of that paper.
        bayesian: "last" gives the last dense layer the kind of `weights`; "all", every one.
        components: the number of Gaussians in each member's mixture.
        width, depth: units and number of the hidden dense layers. For "resnet18", `width` is also
            the number of its first stage's channels.
        flow_depth, flow_width: the steps of an MNF layer's flow, and their hidden units.
        batch_size, learning_rate, schedule, warm_up: see `credibly.nn.training.Recipe`.
        augment: show fields under random ones of the turns, mirrors and shifts that they allow.
        recalibrate: correct the posterior's widths on the validation rows.
        folds: how many times, up to 4, to fit again without a quarter of the training rows, so
            that those recalibrate too. By default enough to have 600 unseen rows.
        draws: how many sets of Bayesian weights make up a prediction.
        device: a torch device. By default a GPU, if there is one, takes the work that gains by it.
        checkpoint: a folder in which training keeps its state. The same fit resumes from it.
        random_state: the one seed of the split, the training and the weight draws.

    Attributes:
        settings_: every setting of the fit.
        history_: each epoch's loss, validation NLL, learning rate and seconds.
        validation_rows_: the rows that were not trained on.
        network_: the torch module.
        baseline_: the model of the power spectrum, or None.
        fingerprints_: hashes of the fields that were read, for `fit_dataset`; no file holds them.
        adapted_size_: how many examples `adapt` was given; 0 before it.
    """

    settings_: FitSettings
    seed_: int
    input_shape_: list[int]
    targets_: TargetCoder
    network_: Network
    history_: list[dict[str, Any]]
    training_size_: int
    validation_rows_: Rows
    domain_: Domain
    adapted_size_: int
    first_widths_: dict[str, Array]  # the fit's `widen` and `tail`, once `adapt` has replaced them
    baseline_: "NeuralRegressor | None"

    def __init__(
        self,
        encoder: str | nn.Module = "auto",
        weights: str | None = None,
        head: str | None = None,
        members: int | None = None,
        epochs: int | None = None,
        bounds: Bounds | None = None,
        *,
        discrete: Discrete = None,
        kmax: float | None = None,
        box: float | None = None,
        baseline: bool | None = None,
        preset: str | None = None,
        bayesian: str | None = None,
        components: int | None = None,
        width: int | None = None,
        depth: int | None = None,
        flow_depth: int | None = None,
        flow_width: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        schedule: str | None = None,
        warm_up: int | None = None,
        augment: bool | None = None,
        recalibrate: bool | None = None,
        folds: int | None = None,
        draws: int | None = None,
        device: str | None = None,
        checkpoint: PathLike | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.encoder, self.weights, self.head = encoder, weights, head
        self.members, self.epochs, self.bounds = members, epochs, bounds
        self.discrete, self.kmax, self.box, self.baseline = discrete, kmax, box, baseline
        self.preset, self.bayesian, self.components = preset, bayesian, components
        self.width, self.depth = width, depth
        self.flow_depth, self.flow_width = flow_depth, flow_width
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.schedule, self.warm_up = schedule, warm_up
        self.augment, self.recalibrate, self.folds, self.draws = augment, recalibrate, folds, draws
        self.device, self.checkpoint, self.random_state = device, checkpoint, random_state

    @within_cores()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: ArrayLike | None = None,
        groups: Any = None,
        censored: Any = None,
        k: ArrayLike | None = None,
    ) -> Self:
        """Fit to a table, spectra or fields.

        `validation` rows replace the random tenth. Examples with one label in `groups` never
        straddle a split. Where `censored` is true, the true value is at least y, and where it is
        −1 at most. `k` says that X holds spectra, at these wavenumbers.
        """
        X, examples = self._begin(X, y, sample_weight, groups, validation, censored)
        coder, options = resolve_options(self.get_params(deep=False), X, k)
        if self.checkpoint is not None and not isinstance(self.random_state, int | np.integer):
            raise InputError("resuming from a checkpoint needs an integer random_state")

        # Split, and code the inputs by the training rows alone.
        rng, share = generator(self.random_state), options.get("validation_share")
        seed = int(rng.integers(2**31))
        rows, held = split_validation(examples.weights, examples.groups, validation, rng, share)
        Support.of(examples.y, self.target_names_, self.bounds)  # refuses before X is read
        inputs = coder.fit(X, examples.y, rows, options)
        links = find_links(
            examples,
            rows,
            inputs.features,
            self.target_names_,
            self.bounds,
            self._discrete(self.discrete),
        )
        problem = Problem(
            inputs, examples, links, rows, held, seed, self.encoder, self.device, self.checkpoint
        )

        # Choose the settings by short pilots, and train.
        compressed = inputs.coder.compressed(X, examples.y, rows) if has_pilots(options) else None
        tried = candidates(options, inputs, compressed, examples.y[rows], len(held), links)
        if len(tried) > 1:
            tried.sort(key=problem.pilot_score)
        inputs, settings = tried[0].inputs, tried[0].settings
        problem = replace(problem, inputs=inputs)
        trained = problem.train(settings, "Training")

        # Recalibrate on the validation rows, and on those that each fold leaves out.
        targets = trained.targets
        if settings.recipe.recalibrate:
            judged = [held_out(problem, trained, settings, held)]
            for number, (fold, left_out) in enumerate(problem.folds(settings.folds), 1):
                twin = fold.train(
                    settings, f"Fold {number} of {settings.folds}", trained.kept_epoch
                )
                judged.append(held_out(fold, twin, settings, left_out))
            targets = recalibrated(targets, judged)

        self.coder_, self.input_shape_, self.targets_ = inputs.coder, inputs.shape, targets
        self.settings_, self.seed_, self.network_ = settings, seed, trained.network
        self.history_, self.resumed_seconds_ = trained.history, trained.resumed_seconds
        self.training_size_, self.validation_rows_ = len(rows), held
        self.domain_, self.fingerprints_ = Domain.fit(inputs, examples), inputs.fingerprints
        self.adapted_size_, self.first_widths_, self.baseline_ = 0, {}, None
        if self.baseline and inputs.spectra is not None:
            truth = dict(zip(self.target_names_, examples.y.T, strict=True))
            baseline = self._unfitted_baseline()
            baseline.fit(
                inputs.spectra, truth, examples.weights, validation=held, groups=examples.groups
            )
            self.baseline_, baseline.flat_ = baseline, self.flat_
        return self

    @within_cores()
    def adapt(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Correct the fitted model, in place, with a few examples of the data that it will see.

        It learns how its means err on them and how wide its posteriors must be. From then on,
        inputs like these are the familiar ones. Another call replaces the correction.
        """
        inputs, fitted = self._code(X), self.targets_
        widths: Any = self.first_widths_ or {"widen": fitted.widen, "tail": fitted.tail}
        source = self._predictive(inputs, replace(fitted, correction=None, **widths), DRAWS)
        labels, count = row_labels(X), len(inputs)
        truth = self._posterior(source, None).align(paired_in_fit(y, labels, "y"))
        if count < FEWEST_TO_ADAPT:
            raise InputError(f"adapt needs at least {FEWEST_TO_ADAPT} examples, not {count}")
        Support.of(truth, self.target_names_, self.bounds)  # refuses a truth outside its bounds
        groups = group_codes(paired_in_fit(groups, labels, "groups"), count)
        examples = Examples(truth, np.ones(count), groups)
        check_groups(examples.groups, FEWEST_TO_ADAPT)
        targets = adapted(source, examples, self.coder_.is_whitened)
        if self.baseline_:
            self.baseline_.adapt(X, truth, groups=groups)
        self.targets_, self.domain_ = targets, self.domain_.adapted(inputs, examples)
        self.adapted_size_, self.first_widths_ = count, widths
        self.provenance_ = replace(self.provenance_, adapted=None)
        return self

    @within_cores()
    def predict_posterior(self, X: Any) -> Posterior:
        """The distribution of the targets for each input. The encoder runs now, once an input."""
        inputs = self._code(X)
        source = self._predictive(inputs, self.targets_, self.settings_.draws)
        return replace(self._posterior(source, X), **self.domain_.judge(inputs))

    def elbo(self, X: Any, y: Any) -> float:
        """The evidence lower bound per example: mean E_q log p(y | x, w) − KL / N.

        N is the number of training rows, the density is in the user's units and not recalibrated,
        and an ensemble gives its members' mean.
        """
        check_is_fitted(self)
        if self.settings_.architecture.weights == "point":
            raise UnavailableError("point weights have no ELBO")
        network, plain = self.network_, replace(self.targets_, scatter=1.0)
        source = self._predictive(self._code(X), plain, self.settings_.draws)
        truth = self._posterior(source, X).align(y)
        with seeded(self.seed_), torch.no_grad():  # MNF's KL is one draw of a bound
            kl = np.mean([kl_divergence(network).item() for _ in range(64)]) / network.members
        return float(source.expected_log_likelihood(truth).mean() - kl / self.training_size_)

    @property
    def target_notes_(self) -> list[str]:
        """Sentences on the point masses and the bounds that the fit found."""
        return describe_links(self.targets_.links, self.target_names_)

    def check_options(self, X: Any, k: Any = None) -> None:
        resolve_options(self.get_params(deep=False), X, k)

    def _unfitted_baseline(self) -> "NeuralRegressor":
        names = ["bounds", "discrete", "kmax", "box", "folds", "checkpoint"]
        if not self.network_.encoders:  # the same network, so its options suit both
            names += ["weights", "head", "members", "epochs"]
        shared = {name: getattr(self, name) for name in names}
        return NeuralRegressor("spectrum", random_state=self.seed_, **shared)

    def _code(self, X: Any) -> Inputs:
        check_is_fitted(self)
        return self.coder_.code(X, self.device)

    def _predictive(self, inputs: Inputs, targets: TargetCoder, most_draws: int) -> Predictive:
        size, draws = self.settings_.recipe.batch_size, min(self.settings_.draws, most_draws)
        features = encoded(self.network_, inputs, np.arange(len(inputs)), size, self.device)
        return Predictive.of(self.network_, targets, features, draws, self.seed_)

    def _posterior(self, source: Predictive, X: Any) -> Posterior:
        names, rows = list(self.target_names_), np.arange(source.features.shape[1])
        bounds = self.targets_.bounds(names)
        size, labels = source.row_size, row_labels(X)
        return Posterior(names, source, rows, size, bounds, labels=labels, prior=self._prior)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
