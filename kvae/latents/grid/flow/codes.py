"""Encoding the pictures once, and keeping their codes for a run that is stopped."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import files
from kvae.conditions import Condition
from kvae.data.adapter import InputAdapter
from kvae.data.sampling import RandomRows
from kvae.data.sources import Source
from kvae.evaluation.codes import MAX_ROWS, MIN_ROWS, NoPriorError
from kvae.evaluation.evaluator import Evaluator
from kvae.labels.supervised import Supervised
from kvae.latents.grid.flow.states import PLACES
from kvae.training import fingerprint
from kvae.training.checkpoints import CODES_FILE, FORMAT_VERSION, OtherRunError

MAX_VALUES = 2**26


class Codes(NamedTuple):
    """A row for each picture, in a random order."""

    z: np.ndarray  # the means of q(z|x)
    noise: np.ndarray  # the mean of its standard deviations, in each channel
    y: np.ndarray  # the conditions, in numbers
    weights: np.ndarray


class Pictures(NamedTuple):
    source: Source
    condition: Condition | None

    def encoded(self, run: Evaluator, seed: int, verbose: bool) -> Codes:
        """Those of all the pictures or, if there are very many, of a random sample."""
        inference = run.inference
        sides = inference.encoder.places_of_latents(self.source.first_shape())
        most = min(MAX_ROWS, MAX_VALUES // (math.prod(sides) * inference.latent_dim))
        adapter = InputAdapter(inference.likelihood, self.condition)
        sample = RandomRows(self.source, adapter, most, np.random.default_rng(seed))
        z, noise, y = run.over_rows(_codes, sample, progress="encode" if verbose else None)
        kept, weights = sample.kept()
        if len(kept) < MIN_ROWS:
            raise NoPriorError(
                f"`fit_prior` needs at least {MIN_ROWS} pictures. Received: {len(kept)}"
            )
        if not np.isfinite(z).all():
            raise NoPriorError("Some pictures' codes are not finite. Look for extreme values.")
        return Codes(z[kept], noise[kept], y[kept], weights.astype("float32"))

    def encoded_once(self, folder: Path, run: Evaluator, seed: int, verbose: bool) -> Codes:
        """Those that are kept in `folder`, if they are there."""
        path = folder / CODES_FILE
        feed = InputAdapter(run.inference.likelihood, self.condition).feed(self.source)
        strategy = tf.distribute.get_strategy()
        data = fingerprint.of_data(feed, strategy)
        encoder = fingerprint.of_weights(run.inference.encoder)
        if not path.exists():
            header = {"format_version": FORMAT_VERSION, "data": data, "encoder": encoder}
            codes = self.encoded(run, seed, verbose)
            with files.replacing(path) as draft:
                np.savez(draft, allow_pickle=False, header=json.dumps(header), **codes._asdict())
            return codes
        with files.reading_archive(path, "header.npy"), np.load(path) as saved:
            header = json.loads(saved["header"].item())
            files.check_version(header["format_version"], FORMAT_VERSION)
            if not fingerprint.same_data(feed, strategy, data, header["data"]):
                raise OtherRunError(folder, [])
            if header["encoder"] != encoder:
                raise OtherRunError(folder, ["the encoder's weights"])
            return Codes(*(saved[field] for field in Codes._fields))


def _codes(model: Supervised, x: tf.Tensor, y: tf.Tensor | None) -> tuple[tf.Tensor, ...]:
    encoder = model.inference.encoder
    q = encoder.gaussian_for(encoder.batch(x))
    return q.mean(), tf.reduce_mean(q.stddev(), PLACES), tf.zeros(len(x)) if y is None else y
