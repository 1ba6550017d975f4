"""What is timed, and beside what."""

from collections.abc import Iterator
from typing import Any, NamedTuple

PRODUCTS = "its matrix products"
EARLIER = "the earlier release"
IN_PROCESS = "Python", "SavedModel"


class Job(NamedTuple):
    """A `function` of `with_{module}.py`."""

    module: str
    function: str
    options: dict[str, Any]


def job(module: str, function: str, **options: Any) -> Job:
    return Job(module, function, options)


class Row(NamedTuple):
    """`cold_turns` is for work that a user waits for from its start: it gets no warm-up."""

    work: str
    through: str
    sizes: tuple[int, ...]
    ours: Job
    others: dict[str, Job]
    cold_turns: int = 0

    @property
    def is_epoch(self) -> bool:
        """Whether it times a later epoch of a `fit`, and so never a first call."""
        return self.ours.module == "vaes" and self.ours.function in ("train", "dropout")


def training() -> Iterator[Row]:
    ours = job("vaes", "train")
    plain = {"plain Keras": job("keras", "train")}
    peers = {name: job(name.lower(), "train") for name in ("JAX", "pythae")}
    peers["PyTorch"] = job("torch", "train")
    yield Row("A dense epoch, from `tf.data`", "Python", (6000, 60_000), ours, plain)
    yield Row(
        "The same, from arrays", "Python", (60_000,), job("vaes", "train", arrays=True), peers
    )
    yield Row("The same, step by step", "Python", (6000,), job("vaes", "train", block=1), plain)
    plain = {"plain Keras": job("keras", "train", conv=True)}
    yield Row('An epoch of `"conv"`', "Python", (6000,), job("vaes", "train", conv=True), plain)
    stock = {"Keras's `Dropout`": job("vaes", "dropout", of_keras=True)}
    yield Row("An epoch with dropout", "Python", (6000,), job("vaes", "dropout"), stock)
    plain = {"plain Keras": job("vaes", "first_fit", by="plain Keras")}
    for through in "Python", "the command":
        ours = job("vaes", "first_fit", by=through)
        yield Row("A new process's `fit`", through, (500, 50_000), ours, plain, 2)


def tutorial() -> Iterator[Row]:
    theirs = {"the tutorial's 10 epochs": job("keras", "tutorial")}
    ours = job("vaes", "reach_the_tutorial")
    yield Row('`"conv"` to the tutorial\'s ELBO', "Python", (60_000,), ours, theirs, 1)


def dense() -> Iterator[Row]:
    for method, most in ("sample", 10_000), ("encode", 10_000), ("anomaly_score", 2000):
        peer = {"PyTorch": job("torch", "use", method=method)}
        for through in *IN_PROCESS, "LiteRT":
            ours = job("vaes", "use", method=method, through=through)
            yield Row(f"Dense `{method}`", through, (1, most), ours, peer)
        if method != "encode":
            ours = job("vaes", "use", method=method, through="the command")
            peer = {"a PyTorch script": job("torch", "use", method=method, as_script=True)}
            yield Row(f"Dense `{method}`", "the command", (1, 10_000), ours, peer, 1)
    for through in IN_PROCESS:
        peers = {"PyTorch": job("torch", "use", method="log_prob")}
        peers |= {"pythae": job("pythae", "log_prob")} if through == "Python" else {}
        ours = job("vaes", "use", method="log_prob", through=through)
        yield Row("Dense `log_prob`", through, (1, 100), ours, peers)


def kinds() -> Iterator[Row]:
    uses = {"grid": ("sample", 16), "tokens": ("sample", 64), "ladder": ("sample", 256)}
    for name in "photographs", "signals", "counts", "ladder", "tokens", "grid":
        steps = (16, 400) if name == "counts" else (16,)  # XLA compiles no convolution
        ours = job("kinds", "train", name=name)
        products = {PRODUCTS: job("kinds", "train", name=name, count=True)}
        yield Row(f"{name.title()}, steps of `fit`", "Python", steps, ours, products)
        method, most = uses.get(name, ("anomaly_score", 256))
        products = {PRODUCTS: job("kinds", "use", name=name, method=method, through="products")}
        for through in IN_PROCESS:
            ours = job("kinds", "use", name=name, method=method, through=through)
            yield Row(f"{name.title()}, `{method}`", through, (1, most), ours, products)
    peer = {"diffusers": job("pretrained", "autoencoder")}
    yield Row("`from_pretrained`, by side", "Python", (64, 192), job("vaes", "autoencoder"), peer)


def tables() -> Iterator[Row]:
    ours = job("models", "fit", kind="table")
    yield Row("Table `fit`", "Python", (300, 5000), ours, {EARLIER: ours}, 2)
    ours = job("models", "fit", kind="table", through="the command")
    yield Row("Table `fit`", "the command", (300,), ours, {EARLIER: ours}, 1)
    sizes = 1, 20_000
    for through in IN_PROCESS:
        ours = job("models", "sample", through=through)
        others = {PRODUCTS: job("models", "sample", through="products")}
        others |= {EARLIER: ours} if through == "Python" else {}
        yield Row("Table `sample`", through, sizes, ours, others)
    for through in IN_PROCESS:
        ours = job("models", "score", kind="table", through=through)
        others = {"isolation forest": job("sklearn", "score", kind="table")}
        others |= {EARLIER: ours} if through == "Python" else {}
        yield Row("Table `anomaly_score`", through, sizes, ours, others)
    peer = {"`IterativeImputer`": job("sklearn", "impute")}
    yield Row("Table `impute`", "Python", sizes, job("models", "impute"), peer)
    peer = {"gradient boosting": job("sklearn", "predict")}
    yield Row("Table `predict_proba`", "Python", sizes, job("models", "predict"), peer)
    start = {"`import tensorflow`": job("models", "import_tensorflow")}
    ours = job("models", "score", kind="table", through="the command")
    yield Row(
        "Table `anomaly_score`", "the command", (300, 20_000), ours, start | {EARLIER: ours}, 3
    )
    ours = job("models", "sample", through="the command")
    yield Row("Table `sample`", "the command", sizes, ours, start, 1)
    yield Row("`--help`", "the command", (1,), job("models", "show_help"), start, 1)


def series() -> Iterator[Row]:
    sizes = 500, 8000
    peer = {"exponential smoothing": job("sklearn", "fit_series")}
    yield Row("Series `fit`", "Python", sizes, job("models", "fit", kind="series"), peer, 1)
    peer = {"exponential smoothing": job("sklearn", "forecast")}
    yield Row("Series `forecast`", "Python", (1, 168), job("models", "forecast"), peer)
    peer = {"isolation forest": job("sklearn", "score", kind="series")}
    for through in IN_PROCESS:
        ours = job("models", "score", kind="series", through=through)
        yield Row("Series `anomaly_score`", through, sizes, ours, peer)
    yield Row("Series `alarms`", "Python", sizes, job("models", "alarms"), peer)
    ours = job("models", "score", kind="series", through="the command")
    start = {"`import tensorflow`": job("models", "import_tensorflow")}
    yield Row("Series `anomaly_score`", "the command", sizes, ours, start, 1)


def photos() -> Iterator[Row]:
    peer = {"DINOv2 in PyTorch": job("pretrained", "dinov2")}
    yield Row("Photo `fit`", "Python", (20, 60), job("models", "fit", kind="photos"), peer, 1)
    for through in IN_PROCESS:
        ours = job("models", "score", kind="photos", through=through)
        others = peer | ({EARLIER: ours} if through == "Python" else {})
        yield Row("Photo `anomaly_score`", through, (1, 20), ours, others)
    ours = job("models", "score", kind="photos", through="the command")
    peer = {"a PyTorch script": job("pretrained", "dinov2", as_script=True)}
    yield Row("Photo `anomaly_score`", "the command", (1, 20), ours, peer, 1)


GROUPS = {
    each.__name__: each for each in (training, tutorial, dense, kinds, tables, series, photos)
}
