"""The data's codes z ~ q(z|x), and the prior that follows them."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import gating, noise
from kvae.base.mixtures import SIZES, fit_mixture, mean_and_error
from kvae.conditions import Condition, Label
from kvae.data.rows import Rows
from kvae.data.sampling import RandomRows
from kvae.data.sources import ArraySource, Source
from kvae.evaluation.evaluator import Evaluator
from kvae.labels.supervised import Supervised
from kvae.priors.fitted import FittedMixture

MAX_ROWS, MAX_CODE_VALUES = 50_000, 2**23  # in the sample
MIN_ROWS = 20
MAX_LATENTS = 2048
WANTED_DRAWS, MAX_DRAWS_EACH = 20_000, 4  # few rows give several codes each
QUICK_SIZES = (4, 16)
HELD_OUT = 5  # one row in so many
WILD = 5  # times the reach of nine codes in ten: one such code would widen every component


class NoPriorError(ValueError):
    """The model, or the number of rows, allows no prior to be fitted."""


class PriorFit(NamedTuple):
    """A mixture, with the held-out codes, their weights, and their log-density before the refit."""

    prior: FittedMixture
    held_codes: np.ndarray
    held_weights: np.ndarray
    held_log_prob: np.ndarray

    def gain(self, run: Evaluator) -> tuple[float, float]:
        """The nats by which it beats the model's present prior, and their standard error."""
        codes = ArraySource(Rows(self.held_codes), 1024)
        present = run.over_rows(_log_prior, codes)
        return mean_and_error(self.held_log_prob - present, self.held_weights)


def fit_to_codes(run: Evaluator, source: Source, seed: int | None, quick: bool = False) -> PriorFit:
    """Maximises the mean of log p(z) over the codes, which is all of the ELBO that p(z) moves.

    A `quick` fit takes one code of each row, and tries only small mixtures.
    """
    latents = run.inference.latent_dim
    random = np.random.default_rng(seed)
    if len(run.inference.encoder.group_sizes) > 1:
        raise NoPriorError(
            "`fit_prior` needs one vector of latents. A ladder learns its prior in `fit`; for more "
            "typical draws from it, use sample(n, temperature=0.8)."
        )
    if latents > MAX_LATENTS:
        raise NoPriorError(
            f"`fit_prior` takes at most {MAX_LATENTS:,} latents. The model has {latents:,}."
        )
    sample = RandomRows(source, run.adapter, min(MAX_ROWS, MAX_CODE_VALUES // latents), random)
    centres, draws, y = run.over_rows(_codes, sample, noise.make_seed(seed))
    kept, weights = sample.kept()
    if len(kept) < (least := max(MIN_ROWS, 2 * latents)):
        raise NoPriorError(
            f"`fit_prior` needs at least {least} rows for {latents} latents. Received: "
            f"{len(kept)} rows. Give it more rows, or the model fewer latents."
        )
    if not np.isfinite(draws[kept]).all():
        raise NoPriorError("Some rows' codes are not finite. Look for extreme values in the data.")
    distances = np.linalg.norm(draws[kept] - np.median(centres[kept], 0), axis=-1).max(1)
    usual = distances <= WILD * np.quantile(distances, 0.9)
    kept = kept[usual]
    weights = weights[usual]
    each = 1 if quick else min(MAX_DRAWS_EACH, max(1, WANTED_DRAWS // len(kept)))
    centres = centres[kept]
    codes = draws[kept, :each].reshape(-1, latents)
    held = held_out(centres, random, HELD_OUT).repeat(each)
    weights = (weights / weights.mean() / each).repeat(each)
    # The principal axes of the centres put the latents that are in use first.
    axes = np.linalg.eigh(np.atleast_2d(np.cov(centres.T)))[1][:, ::-1]
    sizes = QUICK_SIZES if quick else SIZES
    turned, scores, shares = fit_mixture(codes @ axes, weights, held, random, sizes)
    means = turned.means @ axes.T
    covariances = axes @ turned.covariances @ axes.T
    y = y[kept].repeat(each, 0)
    shares = weights[:, None] * shares
    slopes = _slopes(run.adapter.condition, y, shares, held)
    scale_tril = np.linalg.cholesky(covariances)
    prior = FittedMixture.from_parameters(turned.log_weights, slopes, means, scale_tril)
    return PriorFit(prior, codes[held], weights[held], scores)


def _slopes(
    condition: Condition | None, y: np.ndarray, shares: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """z often holds some of y, and then a draw for y must come from the codes of such rows."""
    if condition is None:
        return np.zeros((1, shares.shape[1]))
    if isinstance(condition, Label):
        one_hot_value = np.max(condition.features(tf.constant([0])))
        return gating.for_labels(shares, y, condition.size, held) / one_hot_value
    return gating.for_vectors(shares, np.asarray(condition.features(y)), held)


def _codes(
    model: Supervised, x: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor, index: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The centre [B, J] and some draws [B, K, J] of q(z|x, y), and y with its gaps guessed."""
    seed = noise.fold(seed, index)
    y = model.likeliest(x, y)
    encoder = model.inference.encoder
    gaussian = encoder.gaussian_for(model.inference.observe(x, y, seed))
    z, _ = noise.draw(encoder.posterior.distribution(gaussian), MAX_DRAWS_EACH, seed)
    centre = encoder.posterior.centre(gaussian)
    return centre, tf.transpose(z, [1, 0, 2]), centre[:, :0] if y is None else tf.identity(y)


def held_out(centres: np.ndarray, random: np.random.Generator, one_in: int) -> np.ndarray:
    """A random share of the rows. Copies of a row stay together, unless there is little else."""
    distinct, group = np.unique(centres, axis=0, return_inverse=True)
    if len(distinct) < MIN_ROWS:
        group = np.arange(len(centres))
    return random.permutation(group.max() + 1)[group] % one_in == 0


def _log_prior(model: Supervised, z: tf.Tensor, y: None) -> tf.Tensor:
    return model.inference.prior_distribution().log_prob(z)
