"""Train one VAE in two local worker processes, streaming MNIST from sharded TFRecord files.

Workers listen on every network interface and accept anyone. Run this on a private network or,
on Linux, in a network namespace of its own:

    unshare -rn sh -c 'ip link set lo up && python examples/train_two_workers.py'
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

import kvae

SHARDS, GLOBAL_BATCH_SIZE = 4, 256

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data" / "mnist.npz")
parser.add_argument("--out", type=Path, default=Path("runs/two_workers"))
parser.add_argument("--port", type=int, default=23456, help="this one and the next are used")
args = parser.parse_args()
shards = [str(args.out / f"mnist-{index}.tfrecord") for index in range(SHARDS)]


def launch() -> None:
    """Writes the shards, and starts this script again as each worker."""
    args.out.mkdir(parents=True, exist_ok=True)
    digits = np.load(args.data)["x_train"]
    for path, images in zip(shards, np.array_split(digits, SHARDS), strict=True):
        with tf.io.TFRecordWriter(path) as writer:
            for image in images:
                writer.write(image.tobytes())
    cluster = {"worker": [f"localhost:{args.port + index}" for index in range(2)]}
    workers = []
    for index in range(2):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = {**os.environ, "TF_CONFIG": config}
        workers.append(subprocess.Popen([sys.executable, *sys.argv], env=environment))
    try:
        for _ in workers:
            if os.wait()[1]:
                sys.exit("A worker failed. Run the same command to go on from the last epoch.")
    finally:
        for worker in workers:  # one that is left alone would wait for the other
            worker.kill()


def work() -> None:
    """What runs on each machine. Only the first two lines are about there being several."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = kvae.VAE(latent_dim=16, seed=0)
    dataset = (
        tf.data.TFRecordDataset(shards)  # each worker reads only its own files
        .shuffle(10_000)
        .batch(GLOBAL_BATCH_SIZE)
        .map(lambda records: tf.reshape(tf.io.decode_raw(records, tf.uint8), (-1, 28, 28)))
    )
    model.fit(dataset, epochs=args.epochs, checkpoint=args.out / "checkpoints", verbose=2)
    model.save(args.out / "model.keras")  # all workers call it, and the chief alone writes


if "TF_CONFIG" in os.environ:
    work()
else:
    launch()
