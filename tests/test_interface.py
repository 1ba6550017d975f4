"""`interface.txt` pins the public names, signatures and flags. Lines are added, and never removed.

A new optional argument at the end of a line is an addition too.
"""

import dataclasses
import importlib
import inspect
import re

import click

from kvae.cli.commands import kvae as command_line
from tests.helpers import ROOT

MODULES = [
    "kvae",
    "kvae.conditions",
    "kvae.evaluation",
    "kvae.likelihoods",
    "kvae.networks",
    "kvae.objectives",
    "kvae.plots",
    "kvae.posteriors",
    "kvae.priors",
    "kvae.tables",
]
REFERENCE = (ROOT / "docs/api.md").read_text()
# The reference decides which members of a class are public. It lists them under these headings.
SECTIONS = dict(re.findall(r"^##+ `([\w.]+)`\n(.*?)(?=^##|\Z)", REFERENCE, re.M | re.S))


def signature(value):
    if not callable(value):
        return ""
    found = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(cls, path):
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        yield from (f"{path}.{field}" for field in cls.__annotations__)
    for cell in re.findall(r"^\| (`.*?) \| ", SECTIONS.get(path, ""), re.M):
        for name in re.findall(r"(?:^|, )`(\w+)", cell):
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
    assert [name for _, name, _ in exported() if not re.search(rf"[`.]{name}\b", REFERENCE)] == []
