"""What is fitted to the codes once the networks have learned: ex post, as Ghosh et al. (2020) say.

`fit` only keeps a sample of its rows, which costs next to nothing. They are encoded when a draw, a
file or an export first needs the footprint, and so by the weights that training ended with.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from kvae.base.graphs import Compiled
from kvae.core import sampling
from kvae.core.inference import Footprint, Inference
from kvae.core.tones import ToneCurve
from kvae.data.reservoir import MIN_ROWS, Reservoir
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource
from kvae.evaluation import codes
from kvae.evaluation.evaluator import Evaluator
from kvae.labels.supervised import Supervised
from kvae.priors import Prior

# Enough for a tone curve, and for the rough prior of a callback that may save after every epoch.
FEW_ROWS = 2000
FEW_VALUES = 2**21


class ExPost:
    """A model's fitted prior and its footprint. It is no layer, so Keras trains neither.

    Args:
        code_prior: Whether the footprint has a mixture over the codes.

    Attributes:
        prior: That of `fit_prior`, until training goes on.
        traces: The graphs of the model's methods, which may hold that prior.
        reservoir: Rows of the last training, if that was in this process.
    """

    def __init__(self, code_prior: bool) -> None:
        self._code_prior = code_prior
        self.reset()

    def reset(self) -> None:
        self.prior: Prior | None = None
        self.traces: dict[Hashable, Compiled] = {}
        self.reservoir: Reservoir | None = None
        self._footprint = Footprint()
        self._footprint_traces: dict[Hashable, Compiled] = {}
        self._fitted_at: int | None = None  # the training steps that the footprint is good for
        self._is_training = False
        self._min_rows = 1  # in the reservoir, for the footprint to be fitted anew

    def set_prior(self, prior: Prior | None) -> None:
        if prior is not self.prior:
            self.prior = prior
            self.traces = {}
            self._footprint_traces = {}
            self.mark_stale()

    def mark_stale(self) -> None:
        """Call it when the weights change."""
        self._fitted_at = None

    def restore(self, prior: Prior | None, footprint: Footprint) -> None:
        """Takes what came with some weights. Without a footprint, one is fitted to them anew."""
        self.set_prior(prior)
        self._set_footprint(footprint)
        self.mark_stale()
        if footprint != Footprint():
            self.reservoir = None
            self._min_rows = MIN_ROWS  # one call of `train_on_batch` must not replace it

    @contextlib.contextmanager
    def training(
        self, reservoir: Reservoir | None, steps: Callable[[], int], is_whole_fit: bool = True
    ) -> Iterator[None]:
        """Drops the fitted prior, and follows `reservoir`. If no step is taken, nothing changes."""
        before = dict(vars(self))
        first_step = steps()
        self.set_prior(None)
        self.mark_stale()
        self.reservoir = reservoir
        self._is_training = True
        if is_whole_fit:
            self._min_rows = 1
        try:
            yield
        finally:
            self._is_training = False
            self.mark_stale()
            if steps() == first_step:
                vars(self).update(before)
            elif reservoir is not None and len(reservoir) < codes.MIN_ROWS:
                self.reservoir = before["reservoir"] or reservoir

    def with_footprint(self, run: Evaluator, steps: int, seed: int) -> Evaluator:
        """`run`, ready to draw from the model as it is after `steps` steps of training."""
        if self.reservoir and len(self.reservoir) >= self._min_rows and self._fitted_at != steps:
            self._set_footprint(self._fit(run, self.reservoir.rows, seed))
            self._fitted_at = steps
        inference = dataclasses.replace(run.inference, footprint=self._footprint)
        model = dataclasses.replace(run.model, inference=inference)
        return dataclasses.replace(run, model=model, traces=self._footprint_traces)

    def needs_rows(self, inference: Inference) -> bool:
        """Whether training needs to keep a sample of its rows."""
        return self._code_prior or _takes_tones(inference)

    def _set_footprint(self, footprint: Footprint) -> None:
        self._footprint = footprint
        self._footprint_traces = {}

    def _fit(self, run: Evaluator, rows: Rows, seed: int) -> Footprint:
        """Where `rows` are too few for a part, the earlier one is still the best guess."""
        code_prior, tones = self._footprint
        few = _few(rows, seed)
        is_enough = len(rows.x) >= codes.MIN_ROWS
        if _takes_tones(run.inference) and (is_enough or tones is None):
            means = run.over_rows(Supervised.reconstruct, ArraySource(few, None))
            tones = ToneCurve.fit(means, run.adapter.targets(few))
        if self.prior is not None:
            return Footprint(None, tones)
        if self._code_prior:
            source = ArraySource(few if self._is_training else rows, None)
            with contextlib.suppress(codes.NoPriorError):
                code_prior = codes.fit_to_codes(run, source, seed, quick=self._is_training).prior
        return Footprint(code_prior, tones)


def _takes_tones(inference: Inference) -> bool:
    has_tones = not (inference.likelihood.has_classes or inference.has_free_size)
    return has_tones and sampling.draws_pictures(inference)


def _few(rows: Rows, seed: int) -> Rows:
    count = np.clip(FEW_VALUES // rows.x[0].size, MIN_ROWS, FEW_ROWS)
    return rows.take(np.random.default_rng(seed).permutation(len(rows.x))[:count])
