"""Training a flow on the codes, until held-out ones stop gaining."""

import math
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base import noise
from kvae.base.input_facts import NO_FACTS
from kvae.base.xla import Mode
from kvae.data.adapter import Feed
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource
from kvae.evaluation.codes import held_out
from kvae.latents.grid.flow.codes import Codes
from kvae.latents.grid.flow.network import BORDER_LAYERS
from kvae.latents.grid.flow.prior import NUM_TURNS, FlowMatching
from kvae.training import fingerprint
from kvae.training.checkpoints import Checkpoints

MAX_STEPS = 14_000
MAX_EPOCHS = 150
BATCH_TOKENS = 2048
MIN_BATCH, MAX_BATCH = 4, 64
ROUNDS = 16  # the network after the first is the guide
PATIENCE = 4  # in rounds
HELD_OUT = 20  # one picture in so many
HELD_OUT_BATCHES = 24
LEARNING_RATE = 4e-3
TURNED = 0.25  # the share of rows that may be turned over
UNCONDITIONAL = 0.2  # the share of rows that hide their condition, and so teach p(z)


class Trainee(keras.Model):
    """A network in training, and the `prior`, which holds its best weights so far.

    Args:
        count: The number of codes, on which the default number of steps depends.
    """

    def __init__(self, prior: FlowMatching, count: int, max_steps: int | None, seed: int) -> None:
        super().__init__(name="trainee", dtype="float32")
        self.prior = prior
        self.network = prior.new_network()
        self.built = True
        self.history = keras.callbacks.History()
        self.history.on_train_begin()
        self.batch_size = min(max(BATCH_TOKENS // prior.layout.num_tokens, MIN_BATCH), MAX_BATCH)
        epochs_steps = MAX_EPOCHS * math.ceil(count / self.batch_size)
        self.steps = max_steps or min(MAX_STEPS, epochs_steps)
        self.optimizer = _optimizer(self.steps)
        self.optimizer.build(self.network.trainable_weights)
        self._seed = seed

    def train(self, codes: Codes, mode: Mode, folder: Path | None, verbose: bool) -> None:
        """With a `folder`, it saves its state there after each round, and goes on from that."""
        is_held = held_out(codes.z.reshape(len(codes.z), -1), np.random.default_rng(0), HELD_OUT)
        training = Codes(*(tf.constant(part[~is_held]) for part in codes))
        held = Codes(*(tf.constant(part[is_held]) for part in codes))
        compiles = mode.compiles(self.steps)
        step = tf.function(self._step, jit_compile=compiles, autograph=False)
        loss = tf.function(self._held_out_loss, autograph=False)
        checkpoints = folder and self._restored(folder, codes)
        losses = self.history.history.setdefault("val_loss", [])
        ends = np.unique(np.linspace(0, self.steps, ROUNDS + 1).astype(int))[1:]
        done = int(self.optimizer.iterations)
        with tqdm(total=self.steps, initial=done, desc="fit_prior", disable=not verbose) as bar:
            for end in ends[len(losses) :]:
                if losses and len(losses) - np.argmin(losses) > PATIENCE:
                    break
                for _ in range(end - int(self.optimizer.iterations)):
                    step(training).numpy()
                    bar.update()
                batches = map(tf.constant, range(HELD_OUT_BATCHES))
                losses.append(float(np.mean([loss(held, number) for number in batches])))
                self._keep_if_best(losses)
                bar.set_postfix_str(f"held-out loss {losses[-1]:.4f}")
                if checkpoints:
                    checkpoints.save(len(losses))

    def _keep_if_best(self, losses: list[float]) -> None:
        if not math.isfinite(losses[-1]):
            raise FloatingPointError("The prior's loss is not finite. Look for extreme values.")
        if len(losses) == 1:
            self.prior.guide.set_weights(self.network.get_weights())
        if losses[-1] == min(losses):
            self.prior.velocity.set_weights(self.network.get_weights())

    def _step(self, codes: Codes) -> tf.Tensor:
        """Its batch and its noise follow from its number, so a stopped run goes on exactly."""
        seed = noise.fold(noise.make_seed(self._seed), self.optimizer.iterations)
        with tf.GradientTape() as tape:
            loss = self._loss(codes, seed, training=True)
        weights = self.network.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    def _held_out_loss(self, codes: Codes, number: tf.Tensor) -> tf.Tensor:
        return self._loss(codes, noise.fold(noise.make_seed(0), number), training=False)

    def _loss(self, codes: Codes, seed: tf.Tensor, training: bool) -> tf.Tensor:
        """The squared error of the velocity, on straight lines from noise to a batch of codes."""
        size = self.batch_size
        (rows,) = tf.unstack(noise.categorical(tf.math.log(codes.weights)[None], size, seed))
        ends = self.prior.states.of(tf.gather(codes.z, rows))
        told = self.prior.told(tf.gather(codes.y, rows), size)
        turns = tf.zeros((size, NUM_TURNS))
        if training:
            told *= tf.cast(
                noise.uniform([size, 1], noise.fold(seed, 1)) > UNCONDITIONAL, "float32"
            )
            ends, turns = turned(ends, noise.fold(seed, 2))
        starts = noise.normal(ends.shape, noise.fold(seed, 3))
        times = tf.sigmoid(noise.normal([size], noise.fold(seed, 4)))  # as in Esser et al. (2024)
        states = starts + times[:, None, None, None] * (ends - starts)
        velocity = self.network(states, times, tf.concat([told, turns], -1))
        return tf.reduce_mean(tf.square(velocity - (ends - starts)))

    def _restored(self, folder: Path, codes: Codes) -> Checkpoints:
        variables = {str(n): v for n, v in enumerate(self.weights + self.optimizer.variables)}
        feed = Feed(ArraySource(Rows(codes.z, codes.y, codes.weights), None))
        settings = {"prior": fingerprint.described(self.prior), "max_steps": self.steps}
        callbacks = keras.callbacks.CallbackList()
        checkpoints = Checkpoints(folder, self, variables, callbacks, [feed], settings, NO_FACTS)
        checkpoints.restore()
        return checkpoints


def turned(grids: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Turns some of `grids` over at random, and says how, [B, NUM_TURNS].

    That makes a few pictures go further. The network is told, so a draw is never mirrored.
    """
    count, height, width, _ = grids.shape
    chances = 0.5, 0.5, 0.5 * (height == width)
    may_turn = noise.uniform([count, 1], noise.fold(seed, 0)) < TURNED
    turns = may_turn & (noise.uniform([count, NUM_TURNS], seed) < chances)
    across, down, diagonal = tf.unstack(turns[:, :, None, None, None], axis=1)
    grids = tf.where(across, grids[:, :, ::-1], grids)
    grids = tf.where(down, grids[:, ::-1], grids)
    if height == width:
        grids = tf.where(diagonal, tf.transpose(grids, [0, 2, 1, 3]), grids)
    return grids, tf.cast(turns, tf.float32)


def _optimizer(steps: int) -> keras.Optimizer:
    warm_up = min(30, steps // 2)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, warmup_target=LEARNING_RATE, warmup_steps=warm_up
    )
    return keras.optimizers.Muon(
        rate, adam_beta_2=0.99, weight_decay=0.1, momentum=0.9, exclude_layers=[BORDER_LAYERS]
    )
