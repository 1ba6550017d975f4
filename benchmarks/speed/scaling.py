"""How time and peak memory grow with ten times the work. Each is measured in a new process."""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import tensorflow as tf
import with_vaes
import workload as w


def stream(times: int) -> w.Work:
    """Trains on a stream of unknown length, `times` as long as MNIST."""
    batches = tf.data.Dataset.from_tensor_slices(w.digits(6000)).batch(w.BATCH)
    batches = batches.repeat(10 * times).filter(lambda _: True)
    model = with_vaes.new_model()
    return lambda: model.fit(batches, verbose=0)


def log_prob(times: int) -> w.Work:
    model = with_vaes.new_model()
    x = w.digits(6000)
    model.fit(x, batch_size=w.BATCH, verbose=0)
    return lambda: model.log_prob(x[:40], 5000 * times, verbose=False)


def cost(job: Callable[[int], w.Work], times: int) -> tuple[float, int]:
    work = job(times)
    work()  # which compiles
    return w.median_seconds(work, 5, 3), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for job in stream, log_prob:
            small, large = (pool.submit(cost, job, times).result() for times in (1, 10))
            seconds, memory = (b / a for a, b in zip(small, large, strict=True))
            print(f"{job.__name__}: {seconds:.1f} times the time, {memory:.2f} times the memory")
