"""A VAE whose label may be unknown: the model M2 of Kingma et al. (2014)."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, cast

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.batch import Batch, map_arrays
from kvae.conditions.label import UNKNOWN, Label
from kvae.core.inference import Inference
from kvae.data.adapter import Feed
from kvae.labels.candidates import Candidates
from kvae.labels.classifier import Classifier
from kvae.labels.teacher import teacher_for
from kvae.objectives.base import Terms

MAX_CANDIDATES, CANDIDATE_VALUES = 32, 2**16  # classes in one row's sum, and values over them
MIN_LABEL_WEIGHT = 16


def with_classifier(inference: Inference, classifier: Classifier | None) -> Inference:
    return SemiSupervised(**vars(inference), classifier=classifier) if classifier else inference


@dataclasses.dataclass(frozen=True)
class SemiSupervised(Inference):
    """A row without a label is summed over the classes. `Inference` describes the methods."""

    classifier: Classifier

    @property
    def other_layers(self) -> list[keras.Layer]:
        return [self.classifier]

    @property
    def given_labels(self) -> Inference:
        return Inference(**{k: v for k, v in vars(self).items() if k != "classifier"})

    @property
    def candidates(self) -> int:
        return min(self.classifier.classes, MAX_CANDIDATES, max(2, CANDIDATE_VALUES // self.width))

    def batch(
        self, x: tf.Tensor, y: Any, seed: tf.Tensor = None, training: bool = False, **options: Any
    ) -> Batch:
        """The rows of `x`, repeated under each of their likely classes."""
        y = self._labels(y, tf.shape(x)[0])
        seed = None if seed is None else noise.fold(seed, -4)
        log_q = self.log_q_classes(x, training)
        log_p = self.classifier.log_shares()
        classes = Candidates.choose(log_q, log_p, y, self.candidates, seed)
        batch = self.encoder.batch(x, y, **options)._replace(condition=None)
        features = self.encoder.condition_features(tf.reshape(classes.y, [-1]))
        return map_arrays(classes.tiled, batch)._replace(condition=features, classes=classes)

    def conclude(
        self, terms: Terms, q: tfd.Distribution, batch: Batch, seed: tf.Tensor, training: bool
    ) -> Terms:
        """The labels' weight grows with the features, as the gaps between classes' bounds do."""
        terms = super().conclude(terms, q, batch, seed, training)
        classes = cast(Candidates, batch.classes)
        teacher = self.classifier.teacher
        terms = classes.bound(terms)
        cross_entropy = classes.surprise
        if training and teacher is not None:
            cross_entropy += teacher.loss(self.log_q_classes, seed)
        terms["loss"] += max(self.likelihood.size, MIN_LABEL_WEIGHT) * cross_entropy
        return terms

    def prepare(self, feed: Feed, trained: bool) -> None:
        self.classifier.teacher = teacher_for(feed, self, trained)

    def constants(self) -> Hashable:
        return super().constants(), self.classifier.teacher

    def class_inputs(self, x: tf.Tensor) -> tf.Tensor:
        batch = self.encoder.batch(x, tf.constant(UNKNOWN))
        return self.likelihood.inputs(batch.x, batch.mask)

    def log_q_classes(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.classifier(self.class_inputs(x), training=training)

    def predict_proba(self, x: tf.Tensor, y: tf.Tensor | None = None) -> tf.Tensor:
        return tf.exp(self.log_q_classes(x))

    def likeliest(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        y = self._labels(y, tf.shape(x)[0])
        return tf.where(y == UNKNOWN, tf.argmax(self.log_q_classes(x), -1, tf.int32), y)

    def drawn_labels(self, n: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor) -> tf.Tensor:
        shares = self.classifier.log_shares()[None]
        y = self._labels(y, n)
        return tf.where(y == UNKNOWN, noise.categorical(shares, n, noise.fold(seed, -4))[0], y)

    def encode(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self._over_classes(self.given_labels.encode, x, y)

    def reconstruct(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self._over_classes(self.given_labels.reconstruct, x, y)

    def _over_classes(self, function: Callable[..., tf.Tensor], x: tf.Tensor, y: Any) -> tf.Tensor:
        """The mean of `function(x, y)` over q(y|x)."""
        batch = self.batch(x, y)
        classes = cast(Candidates, batch.classes)
        copies = tf.reshape(batch.given, [-1, *self.likelihood.data_shape])
        return classes.mean(function(copies, tf.reshape(classes.y, [-1])))

    def _labels(self, y: Any, rows: tf.Tensor) -> tf.Tensor:
        """int32 [rows], from one label, one for each row, or None."""
        y = UNKNOWN if y is None else cast(Label, self.decoder.condition).coded_in_graph(y)
        return tf.reshape(tf.cast(y, tf.int32), [-1]) + tf.zeros([rows], tf.int32)
