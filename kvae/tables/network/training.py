"""Sizing the networks to a table, and training them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kvae.base import noise, xla
from kvae.base.files import PathLike
from kvae.columns import Category, Column, Gap, Schema, Span
from kvae.latents import Single
from kvae.tables.network.likelihood import Row
from kvae.tables.network.rarity import Emphasis, is_rare_flag
from kvae.tables.network.vae import TableVAE, Trunk
from kvae.tables.rules.kinds import Lookup, Rule
from kvae.training import checkpoints
from kvae.training.rounds import Rounds

ROUND_STEPS = 100  # the fewest between two looks at the held-out rows
PATIENCE = 1000  # steps
LEARNING_RATE = 5e-3  # at its peak
VALIDATION_ROWS = 1024
BATCH_VALUES = 2**22
FEW_ROWS = 1000
MANY_ROWS = 10_000
ATOMS = 32
LATENESS = 3e-5  # the share of the held-out loss that a step may add, if classes are rare
PRIVATE_FORMAT = 4  # of a checkpoint
TABLE_LIKELIHOODS = "kvae>Row", "kvae>Table"
AVERAGED = 1 / 12  # the share of the run whose weights are averaged, or 100 steps
WORTH_TRACING = 5  # steps
STEP_FEATURES = 128  # a table with so many takes steps that gain as much from XLA as usual ones


class FitOptions(NamedTuple):
    """How a user asked for a fit."""

    seed: int
    most_steps: int | None
    verbose: bool
    checkpoint: PathLike | None
    contamination: float | None


def drawing_order(schema: Schema, rules: Sequence[Rule]) -> list[int]:
    """Categories, numbers, flags, and what rules work out. A gap and a span precede their column.

    A flag is far easier to predict from many numbers than each of them is from the flag. But a rare
    one comes first, which keeps its rate.
    """
    last = [rule.target for rule in rules if rule.text and rule.kind in ("formula", "value")]
    spans = {column.name[1]: column.name for column in schema.derived if isinstance(column, Span)}
    index = {name: place for place, name in enumerate(schema.by_name)}
    order: dict[Any, None] = {}
    terms = {rule.target: rule.names[1:] for rule in rules if rule.text and rule.kind == "formula"}

    def add(name: Any) -> None:
        for term in terms.pop(name, ()):  # or the result would have to be divided into them
            add(term[1] if isinstance(term, tuple) else term)
        if name in spans:
            span = spans.pop(name)
            add(span[2])
            order.update(dict.fromkeys([("gap", name), span]))
        order.update(dict.fromkeys([("gap", name), name]))

    explaining = [r.source for r in rules if isinstance(r, Lookup)]

    def stage(column: Column) -> int:
        if column.name in last:
            return 3
        if column.name in explaining or is_rare_flag(column):
            return 0
        is_flag = isinstance(column, Category) and len(column.counts) <= 2
        return 2 if is_flag else int(column.kind != "category")

    for column in sorted(schema.columns, key=stage):
        add(column.name)
    return [index[name] for name in order if name in index]


def make_vae(schema: Schema, rules: Sequence[Rule], x: np.ndarray, run: FitOptions) -> TableVAE:
    rows = len(x)
    columns = len(schema.columns)
    levels = [len(column.levels.values) for column in schema.numbers]
    classes = [len(column.counts) for column in schema.categories]
    ramps = 48 if len(levels) <= 20 and rows > 3000 else 8
    if rows < FEW_ROWS or len(levels) > 200:
        ramps = 0
    atoms = min(ATOMS, max(levels, default=0)) if ramps else 0
    dropout = float(np.interp(np.log10(rows), [2.5, 3.6, 4.3], [0.3, 0.12, 0]))
    vae = TableVAE(
        int(np.clip(columns, 2, 24)),
        latents=Single(code_prior=False),
        likelihood=Row(levels, classes, ramps, atoms),
        encoder_body=Trunk(64 if rows < FEW_ROWS else 128, 2, dropout, name="encoder_body"),
        decoder_body=Trunk(64, 1, name="decoder_body"),
        order=drawing_order(schema, rules),
        gaps=[i for i, column in enumerate(schema.features) if isinstance(column, Gap)],
        seed=run.seed,
        dtype="float32",
    )
    vae.adapt(np.nan_to_num(x[:2]))  # which builds it: the schema has the statistics
    vae.row.learn(schema)
    vae.emphasis = Emphasis.for_columns(schema.features)
    return vae


def discard_older_fit(folder: PathLike) -> None:
    """Removes a table's checkpoints from before subjects were found by their structure."""
    version, likelihood = checkpoints.origin_of(folder) or (PRIVATE_FORMAT, None)
    if version < PRIVATE_FORMAT and likelihood in TABLE_LIKELIHOODS:
        checkpoints.discard(Path(folder))
        problem = f"{folder} held an older release's unfinished fit, which could give people away."
        warnings.warn(f"{problem} The fit starts anew.", stacklevel=3)


def train(vae: TableVAE, x: np.ndarray, held: np.ndarray, run: FitOptions) -> None:
    """Trains until the held-out rows stop gaining, and keeps the best average of recent weights."""
    by_rows = np.interp(len(x), [800, 2000, 4500, MANY_ROWS], [800, 2000, 3000, 6000])
    length = run.most_steps or int(by_rows)
    round_steps = ROUND_STEPS * int(np.clip(length // 1000, 1, 3))
    steps = run.most_steps or -(-length // round_steps) * round_steps
    # The fewer the rows, the sooner they would be learned by heart.
    decay = float(np.interp(np.log10(len(x)), [2.3, 3.6], [1, 0.2]))
    rate = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, length, alpha=0.02)
    optimizer = keras.optimizers.Adam(
        rate,
        beta_2=0.99,
        weight_decay=decay,
        global_clipnorm=1.0,
        use_ema=True,
        ema_momentum=1 - 1 / max(AVERAGED * length, 100),
    )
    # The length is known, so the rule can be asked once, before the first step.
    compiles = xla.Mode().compiles(length * (vae.row.size + 10) / STEP_FEATURES)
    vae.compile(optimizer, jit_compile=compiles, run_eagerly=steps < WORTH_TRACING)
    most = max(8, BATCH_VALUES // vae.row.heads()["cells"])
    # A long table may have classes so rare that small batches would draw too few of them.
    size = min(128 if len(x) < MANY_ROWS else 256, most)
    # Few rows are repeated, each time with other cells hidden, which steadies their score.
    repeated = tf.constant(np.resize(held, (min(VALIDATION_ROWS, most), held.shape[1])))

    def held_out_loss() -> float:
        """Eagerly, since tracing would take longer. A stray row must not decide the end."""
        costs = vae.terms(repeated, noise.make_seed(0), False)["cost"].numpy()
        loss = float(np.minimum(costs, np.quantile(costs, 0.98)).mean())
        # Rare classes are learned late, and too few of their rows are held out to show it.
        return loss * (1 - LATENESS * int(optimizer.iterations) * (vae.emphasis is not None))

    data = {"x": in_whole_batches(x, size), "batch_size": size, "checkpoint": run.checkpoint}
    rounds = Rounds(steps, round_steps, PATIENCE // round_steps, run.verbose)
    rounds.train(vae, held_out_loss, **data)


def in_whole_batches(x: np.ndarray, size: int) -> np.ndarray:
    """With rows repeated, since a short last batch would take a compilation of its own."""
    return np.resize(x, (-(-max(len(x), 4096) // size) * size, x.shape[1]))
