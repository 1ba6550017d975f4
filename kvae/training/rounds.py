"""The training loop of the layers above the core: rounds, until held-out rows stop gaining."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from tqdm.auto import tqdm


class Rounds(NamedTuple):
    most_steps: int
    steps: int  # between two looks at the held-out rows
    patience: int  # in rounds
    verbose: bool

    def train(
        self, model: keras.Model, held_out_loss: Callable[[], float] | None, **fit: Any
    ) -> None:
        """Runs `model.fit(**fit)`, keeps the best weights, and drops the optimiser's large state.

        Args:
            held_out_loss: Judges the weights after each round. Without it, `validation_data` does.
        """
        count = -(-self.most_steps // self.steps)
        with tqdm(total=count, desc="fit", unit="round", disable=not self.verbose) as bar:

            def validate(epoch: int, logs: dict[str, float]) -> None:
                logs["val_loss"] = held_out_loss() if held_out_loss else logs["val_loss"]
                bar.set_postfix_str(f"held-out loss {logs['val_loss']:.2f}", refresh=False)
                bar.update(epoch + 1 - bar.n)

            callbacks = [
                *[keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] * model.optimizer.use_ema,
                keras.callbacks.LambdaCallback(on_epoch_end=validate),
                keras.callbacks.EarlyStopping(patience=self.patience, restore_best_weights=True),
            ]
            steps = self.most_steps // count
            model.fit(epochs=count, steps_per_epoch=steps, callbacks=callbacks, verbose=0, **fit)
            bar.total = bar.n
        model.compile()
