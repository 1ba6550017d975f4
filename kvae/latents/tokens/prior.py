"""Training the prior over a model's tokens."""

import math

import keras
import numpy as np
import tensorflow as tf
from sklearn.cluster import MiniBatchKMeans

from kvae.base.codebook import Codebook
from kvae.data.sampling import RandomRows
from kvae.evaluation import codes
from kvae.evaluation.evaluator import Evaluator
from kvae.labels.supervised import Supervised
from kvae.latents.base import PriorJob
from kvae.latents.tokens.coding import codebook_of
from kvae.priors.autoregressive import AutoregressivePrior
from kvae.training.rounds import Rounds

BATCH_TOKENS = 1600
MAX_BATCH = 256
MAX_STEPS = 4000
MAX_EPOCHS = 100
ROUNDS = 20
PATIENCE = 3
HELD_OUT_BATCHES = 16
ROWS_A_COMPONENT, MAX_TERMS = 100, 2**22  # the terms are M x T x V
RATE = 5e-3
UNCONDITIONAL = 0.1  # the share of rows that hide their condition, and so teach p(z)


class _Trainee(keras.Model):
    """Gives minus log p(tokens, component | condition)."""

    def __init__(self, prior: AutoregressivePrior) -> None:
        super().__init__(name="prior", dtype="float32")
        self.prior = prior

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return -self.prior.joint_log_prob(*inputs)[:, None]


def fit(run: Evaluator, job: PriorJob) -> AutoregressivePrior:
    """Gives each row a component, and raises their likelihood until held-out rows stop gaining."""
    codebook = codebook_of(run.inference.encoder)
    random = np.random.default_rng(job.seed)
    most = min(codes.MAX_ROWS, codes.MAX_CODE_VALUES // codebook.count)
    sample = RandomRows(job.source(run.adapter), run.adapter, most, random)
    tokens, features = run.over_rows(_tokens, sample)
    kept, weights = sample.kept()
    if len(kept) < codes.MIN_ROWS:
        raise codes.NoPriorError(
            f"`fit_prior` needs at least {codes.MIN_ROWS} rows. Received: {len(kept)} rows."
        )
    size = int(np.clip(BATCH_TOKENS // codebook.count, 1, MAX_BATCH))
    cut = min(len(kept) // codes.HELD_OUT, HELD_OUT_BATCHES * size)
    steps = job.max_steps or min(MAX_STEPS, MAX_EPOCHS * math.ceil(len(kept) / size))
    tokens = tokens[kept]
    features = features[kept]
    weights = weights / weights.mean()
    components = _clusters(codebook, tokens, features, cut, job.seed)
    features = np.pad(features, [(0, 0), (0, 1)], constant_values=1)

    def batches(rows: np.ndarray, hidden: float) -> tf.data.Dataset:
        def batch(rows: tf.Tensor, shown: tf.Tensor) -> tuple:
            given = tf.gather(features, rows) * shown[:, None]
            inputs = tf.gather(tokens, rows), tf.gather(components, rows), given
            return inputs, shown, tf.gather(weights.astype("float32"), rows)

        shown = (random.random(rows.shape) >= hidden).astype("float32")
        return tf.data.Dataset.from_tensor_slices((rows, shown)).map(batch)

    epochs = math.ceil(steps * size / (len(kept) - cut))
    order = np.ravel([cut + random.permutation(len(kept) - cut) for _ in range(epochs)])
    train = batches(order[: steps * size].reshape(steps, size), UNCONDITIONAL).repeat()
    held = batches(np.resize(np.arange(cut), (math.ceil(cut / size), size)), 0)
    shares = np.bincount(components, weights) + 1e-3
    trainee = _Trainee(
        AutoregressivePrior.untrained(codebook, shares, features.shape[1] - 1, random)
    )
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(RATE, steps))
    trainee.compile(optimizer, lambda _, cost: cost[:, 0], jit_compile=run.mode.compiles(steps))
    rounds = Rounds(steps, math.ceil(steps / ROUNDS), PATIENCE, job.verbose)
    rounds.train(trainee, None, x=train, validation_data=held, shuffle=False)
    return trainee.prior


def _clusters(
    codebook: Codebook, tokens: np.ndarray, features: np.ndarray, held_out: int, seed: int
) -> np.ndarray:
    """[N], by k-means of the latents and the condition, which count alike."""
    parts = codebook.latents(tokens).numpy(), features
    points = np.hstack([part / np.sqrt(part.var(0).sum() + 1e-9) for part in parts])
    count = min(len(tokens) // ROWS_A_COMPONENT, MAX_TERMS // (codebook.count * codebook.size))
    means = MiniBatchKMeans(max(count, 1), batch_size=2048, random_state=seed % 2**32)
    return means.fit(points[held_out:]).predict(points)


def _tokens(model: Supervised, x: tf.Tensor, y: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, T], and the condition's features, with unknown labels guessed."""
    encoder = model.inference.encoder
    y = model.likeliest(x, y)
    tokens = codebook_of(encoder).tokens(encoder.means(x, y))
    features = encoder.condition_features(y)
    return tokens, tf.zeros_like(tokens[:, :0], tf.float32) if features is None else features
