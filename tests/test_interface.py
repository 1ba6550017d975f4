"""`interface.txt` pins the public names, signatures and flags. Lines are added, and never removed.

A new optional argument at the end of a line is an addition too.
"""

import dataclasses
import importlib
import inspect
import re

import click
import keras
import numpy as np
import pytest

import kvae
from kvae.cli import commands
from kvae.cli.commands import kvae as command_line
from tests.helpers import ROOT, run_python

MODULES = [
    "kvae",
    "kvae.conditions",
    "kvae.evaluation",
    "kvae.latents",
    "kvae.likelihoods",
    "kvae.networks",
    "kvae.objectives",
    "kvae.penalties",
    "kvae.photos",
    "kvae.plots",
    "kvae.posteriors",
    "kvae.priors",
    "kvae.scores",
    "kvae.series",
    "kvae.sklearn",
    "kvae.tables",
]
REFERENCE = (ROOT / "docs/api.md").read_text()
# The reference decides which members of a class are public.
MEMBERS = dict(
    re.findall(r"^::: ([\w.]+)\n +options:\n +members: \[(.*?)\]", REFERENCE, re.M | re.S)
)


def signature(value):
    if not callable(value):
        return ""
    found = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(cls, path):
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        yield from (f"{path}.{field}" for field in cls.__annotations__)
    for name in re.findall(r"\w+", MEMBERS.get(path, "")):
        assert getattr(cls, name).__doc__, f"{path}.{name} needs a docstring"
        yield f"{path}.{name}{signature(getattr(cls, name))}"


def exported():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield module, name, getattr(module, name)


def interface():
    for module, name, value in exported():
        path = f"{module.__name__}.{name}"
        yield path + signature(value)
        if inspect.isclass(value):
            yield from members(value, path)
    for module in map(importlib.import_module, MODULES):
        for name, part in getattr(module, "NAMED", {}).items():
            yield f'{module.__name__} "{name}" is {part.__name__}'
    for name, command in command_line.commands.items():
        arguments = [p.human_readable_name for p in command.params if isinstance(p, click.Argument)]
        yield f"$ kvae {name} {' '.join(arguments)}"
        flags = (flag for p in command.params if isinstance(p, click.Option) for flag in p.opts)
        yield from (f"$ kvae {name} {flag}" for flag in flags)
    for script in sorted((ROOT / "examples").glob("*.py")):
        flags = re.findall(r'add_argument\(\s*"(.*?)"', script.read_text())
        yield from (f"$ examples/{script.name} {flag}" for flag in flags)


def test_the_interface_is_as_pinned():
    assert set(interface()) == set((ROOT / "tests/interface.txt").read_text().splitlines())


def test_the_reference_names_everything_that_is_exported():
    paths = {f"{module.__name__}.{name}" for module, name, _ in exported()}
    assert paths ^ set(re.findall(r"^::: (.*)", REFERENCE, re.M)) <= set(MODULES)


def test_a_model_shows_keras_names_and_those_of_the_reference(fitted):
    plain = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    plain.compile(loss="mse")
    plain.fit(np.ones((1, 1)), np.ones(1), verbose=0)
    ours = {name for name in set(dir(fitted)) - set(dir(plain)) if not name.startswith("_")}
    listed = {*re.findall(r"\w+", MEMBERS["kvae.VAE"]), *re.findall(r"`(\w+)`", kvae.VAE.__doc__)}
    assert ours - listed - {"stop_predicting", "stop_evaluating"} == set()


def test_the_command_knows_the_librarys_likelihoods():
    assert tuple(kvae.likelihoods.NAMED) == commands.LIKELIHOODS


@pytest.mark.parametrize("line", ["--help", "fit --help", "fit", "fit README.md -o m --epochs 2"])
def test_help_and_mistakes_do_not_wait_for_tensorflow(line):
    code = f"""
import contextlib, sys, _kvae_launcher
sys.argv[1:] = {line.split()}
with contextlib.suppress(SystemExit):
    _kvae_launcher.main()
print("loaded:", "kvae.cli.commands" in sys.modules, "tensorflow" in sys.modules)
"""
    assert "loaded: True False" in run_python("-c", code, cwd=ROOT)


def test_keras_loads_a_model_after_a_bare_import():
    code = "import kvae, keras; print(keras.saving.load_model('v1/label.keras').latent_dim)"
    assert run_python("-c", code, cwd=ROOT / "tests/formats").split() == ["3"]


def test_python_reads_a_file_as_the_command_does(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1,234;x\n5,678;y\n")
    assert kvae.tables.read(tmp_path / "t.csv", decimal=",").a.tolist() == [1.234, 5.678]
