"""Sizing a VAE to a table, training it, and matching its samples to the columns' own shares."""

from collections.abc import Iterator
from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.columns import Schema
from kvae.evaluation.evaluator import evaluator_of
from kvae.likelihoods.base import Params
from kvae.model import VAE
from kvae.networks import MLP
from kvae.objectives import IWAE
from kvae.priors import MixturePrior
from kvae.tables.format1.likelihoods import Cells, Classes, Table
from kvae.tables.network.training import ROUND_STEPS, VALIDATION_ROWS, FitOptions, in_whole_batches
from kvae.training.rounds import Rounds

PATIENCE = 8  # rounds
CALIBRATION_CELLS = 2**22


def make_vae(schema: Schema, x: np.ndarray, seed: int) -> VAE:
    rows, columns = x.shape
    width, dropout = 128 if columns <= 100 else 256, 0.1 if rows < 4000 else 0.0
    vae = VAE(
        int(np.clip(columns, 2, 24)),
        likelihood=(table := Table.for_schema(schema)),
        prior=MixturePrior(int(np.clip(rows // 25, 4, 48))),
        objective=IWAE(8),
        encoder_body=MLP(width, 2, name="encoder_body"),
        decoder_body=MLP(width, 2, dropout, name="decoder_body"),
        seed=seed,
        dtype="float32",
    )
    vae.adapt(x)
    if isinstance(cells := table.parts[0], Cells):
        cells.edges.assign(cells.padded([column.levels.edges() for column in schema.numbers]))
    return vae


def train(vae: VAE, x: np.ndarray, held: np.ndarray, run: FitOptions) -> None:
    steps = run.most_steps or int(np.clip(2 * len(x), 4000, 10_000))
    rate = keras.optimizers.schedules.CosineDecay(3e-3, steps, alpha=0.02)
    optimizer = keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=50.0, use_ema=True)
    vae.compile(optimizer, jit_compile=True)
    repeated, size = np.resize(held, (VALIDATION_ROWS, held.shape[1])), 64 if len(x) < 2000 else 128
    validation = vae.likelihood.observe(repeated, noise.make_seed(0), training=True).numpy()
    data = {"x": in_whole_batches(x, size), "batch_size": size, "validation_data": validation}
    rounds = Rounds(steps, ROUND_STEPS, PATIENCE, run.verbose)
    rounds.train(vae, None, checkpoint=run.checkpoint, **data)


def calibrate(vae: VAE, schema: Schema) -> None:
    """Makes each column of the samples follow that column of the table, rare values included.

    Numbers get cuts at the quantiles of the model's own scores. Categories get a bias.
    """
    table = cast(Table, vae.likelihood)
    seed, width = noise.make_seed(0), sum(vae.likelihood.heads().values())
    count = int(np.clip(CALIBRATION_CELLS // width, 2000, 20_000))
    z = evaluator_of(vae).inference.sample_prior(count, seed)
    size = max(1, CALIBRATION_CELLS // width)

    def chunks() -> Iterator[list[tuple[Any, slice, Params]]]:
        for start in range(0, count, size):
            yield list(table.split(vae.decoder.params(z[start : start + size])))

    if isinstance(cells := table.parts[0], Cells):
        heads = [parts[0][2] for parts in chunks()]
        params = tf.nest.map_structure(lambda *pieces: tf.concat(pieces, 0), *heads)
        scores = zip(cells.scores(params, seed).numpy().T, schema.numbers, strict=True)
        cells.cuts.assign(cells.padded([np.quantile(s, c.levels.shares()) for s, c in scores]))
    if not schema.categories:
        return
    classes = [part for part in table.parts if isinstance(part, Classes)]
    wanted = np.concatenate([np.divide(c.counts, sum(c.counts)) for c in schema.categories])
    ends = np.cumsum([part.size * part.classes for part in classes])
    for _ in range(10):
        drawn = sum(_summed_shares(parts[-len(classes) :]) for parts in chunks()) / count
        biases = np.split(np.log(wanted / np.maximum(drawn, 1e-12)), ends[:-1])
        for part, bias in zip(classes, biases, strict=True):
            part.base_logits.assign_add(bias)


def _summed_shares(parts: list[tuple[Any, slice, Params]]) -> np.ndarray:
    """The probability of every category of every column, summed over the rows."""
    return np.concatenate([tf.reduce_sum(part.moments(params), 0) for part, _, params in parts])
