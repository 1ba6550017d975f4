"""A conditional model whose label may be unknown: the model M2 of Kingma et al. (2014)."""

import dataclasses
from collections.abc import Hashable
from typing import cast

import keras
import tensorflow as tf

from kvae.base import noise
from kvae.base.batch import Batch
from kvae.conditions.label import UNKNOWN, Label
from kvae.core.inference import Inference
from kvae.data.adapter import Feed
from kvae.labels.candidates import Candidates
from kvae.labels.classifier import Classifier
from kvae.labels.supervised import RowFunction, Supervised, TermsFunction
from kvae.labels.teacher import Pupil, teacher_for
from kvae.objectives.base import Terms

MAX_CANDIDATES = 32  # classes in one row's sum
CANDIDATE_VALUES = 2**16  # of one row, over all of those
MIN_LABEL_WEIGHT = 16


def with_classifier(inference: Inference, classifier: Classifier | None) -> Supervised:
    return Supervised(inference) if classifier is None else SemiSupervised(inference, classifier)


@dataclasses.dataclass(frozen=True)
class SemiSupervised(Supervised):
    """Repeats each row under its likely classes, and joins what `inference` makes of those."""

    classifier: Classifier

    @property
    def label(self) -> Label:
        return cast(Label, self.inference.decoder.condition)

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.inference.variables, *self.classifier.variables]

    @property
    def num_candidates(self) -> int:
        affordable = max(2, CANDIDATE_VALUES // self.inference.width)
        return min(self.classifier.classes, MAX_CANDIDATES, affordable)

    # q(y|x)

    def class_inputs(self, x: tf.Tensor) -> tf.Tensor:
        batch = self.inference.encoder.batch(x, tf.constant(UNKNOWN))
        return self.inference.likelihood.inputs(batch.x, batch.mask)

    def log_q_classes(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.classifier(self.class_inputs(x), training=training)

    def predict_proba(self, x: tf.Tensor, y: tf.Tensor | None = None) -> tf.Tensor:
        return tf.exp(self.log_q_classes(x))

    # Unknown labels

    def likeliest(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        y = self._labels(y, tf.shape(x)[0])
        return tf.where(y == UNKNOWN, tf.argmax(self.log_q_classes(x), -1, tf.int32), y)

    def drawn_labels(self, n: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor) -> tf.Tensor:
        y = self._labels(y, n)
        drawn = noise.categorical(self.classifier.log_shares()[None], n, noise.fold(seed, -4))
        return tf.where(y == UNKNOWN, drawn[0], y)

    def mean(self, function: RowFunction, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        classes = self._candidates(x, y)
        return classes.mean(function(self._repeated(x, classes), classes.labels))

    def surprisal(self, given_y: RowFunction, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        classes = self._candidates(x, y)
        return -classes.marginal(-given_y(self._repeated(x, classes), classes.labels))

    def observe(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        training: bool = False,
        gaps: bool = True,
    ) -> tuple[Batch, Candidates]:
        """A row is observed before it is repeated, so that its classes meet the same values."""
        classes = self._candidates(x, y, noise.fold(seed, -4), training)
        once = self.inference.observe(x, classes.y[0], seed, training, gaps)
        repeated = Batch(
            x=classes.tiled(once.x),
            mask=None if once.mask is None else classes.tiled(once.mask),
            condition=self.label.features(classes.labels),
            given=classes.tiled(once.given),
            y=classes.labels,
            distinct_rows=classes.rows,
        )
        return repeated, classes

    # Training

    def prepare(self, feed: Feed, is_trained: bool) -> None:
        pupil = Pupil(
            label=self.label,
            input_size=self.inference.encoder.input_size,
            chunk_size=self.chunk_size,
            is_trained=is_trained,
            inputs=self.class_inputs,
            predict_proba=self.predict_proba,
            start_from=self.classifier.start_from,
        )
        self.classifier.teacher = teacher_for(feed, pupil, self.classifier.teacher)

    def terms(
        self,
        given_y: TermsFunction,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        step: tf.Tensor | None,
    ) -> Terms:
        training = step is not None
        batch, classes = self.observe(x, y, seed, training)
        terms = classes.bound(given_y(batch, seed, step))
        cross_entropy = classes.surprise
        if training and self.classifier.teacher is not None:
            cross_entropy += self.classifier.teacher.loss(self.log_q_classes, seed)
        # It grows with the features, as the gaps between the classes' bounds do.
        label_weight = max(self.inference.likelihood.size, MIN_LABEL_WEIGHT)
        terms["loss"] += label_weight * cross_entropy
        return terms

    def constants(self) -> Hashable:
        return super().constants(), self.classifier.teacher

    def _candidates(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor | None = None,
        training: bool = False,
    ) -> Candidates:
        log_q = self.log_q_classes(x, training)
        log_p = self.classifier.log_shares()
        y = self._labels(y, tf.shape(x)[0])
        return Candidates.choose(log_q, log_p, y, self.num_candidates, seed)

    def _repeated(self, x: tf.Tensor, classes: Candidates) -> tf.Tensor:
        likelihood = self.inference.likelihood
        flat = tf.reshape(x, [-1, likelihood.size])
        return tf.reshape(classes.tiled(flat), [-1, *likelihood.data_shape])

    def _labels(self, y: tf.Tensor | None, rows: tf.Tensor) -> tf.Tensor:
        """int32 [rows], from one label, one for each row, or None."""
        y = UNKNOWN if y is None else self.label.coded_in_graph(y)
        return tf.reshape(tf.cast(y, tf.int32), [-1]) + tf.zeros([rows], tf.int32)
