"""Names for variables that hold from one process, and one release, to the next.

Keras's own paths do not: they count the layers that were made before, and follow the classes.
"""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping

import keras


def _numbered(names: Iterable[str]) -> list[str]:
    counts: dict[str, Iterator[int]] = collections.defaultdict(lambda: itertools.count(1))
    return [f"{name}#{next(counts[name])}" for name in names]


def stable(model: keras.Model, roles: Mapping[str, object]) -> dict[str, keras.Variable]:
    """The variables of `model` and then of its optimiser, such as `prior/loc#1/momentum#1`.

    Args:
        roles: Layers by what they do. A variable goes by the first that holds it.
    """
    layers = [(role, layer) for role, layer in roles.items() if isinstance(layer, keras.Layer)]
    role_of = {id(v): role for role, layer in reversed(layers) for v in layer.variables}
    names = _numbered(f"{role_of.get(id(v), 'model')}/{v.name}" for v in model.variables)
    weights = dict(zip(names, model.variables, strict=True))
    # A slot is named after its weight's path. Paths can repeat, and slots keep the weights' order.
    trained = collections.defaultdict(list)
    for name, variable in weights.items():
        if variable.trainable:
            trained[variable.path.replace("/", "_") + "_"].append(name)
    slots = []
    taken = collections.Counter[str]()
    for variable in model.optimizer.variables:
        path = max(filter(variable.name.startswith, trained), key=len, default="")
        owner = trained[path][taken[variable.name] % len(trained[path])] if path else "optimizer"
        taken[variable.name] += 1
        slots.append(f"{owner}/{variable.name.removeprefix(path)}")
    return weights | dict(zip(_numbered(slots), model.optimizer.variables, strict=True))
