"""The example and the README's code run as written."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.helpers import ROOT, run_python


@pytest.fixture
def checkout(tmp_path):
    """A folder like a clone, with a hundredth of MNIST."""
    mnist = np.load(ROOT / "examples/data/mnist.npz")
    (tmp_path / "examples/data").mkdir(parents=True)
    few = {name: array[: len(array) // 100] for name, array in mnist.items()}
    np.savez(tmp_path / "examples/data/mnist.npz", **few)
    (tmp_path / "saved_models").mkdir()
    for path in (*ROOT.glob("saved_models/mnist_pretrained*"), *ROOT.glob("examples/data/*.csv")):
        (tmp_path / path.relative_to(ROOT)).symlink_to(path)
    return tmp_path


def test_the_mnist_example(checkout):
    options = ["--epochs", 1, "--data", "examples/data/mnist.npz", "--out", "out"]
    printed = run_python(ROOT / "examples/train_mnist.py", *options, cwd=checkout)
    standard, fitted = map(float, re.findall(r"Test .*?(-?[\d.]+) nats", printed))
    assert standard < fitted
    assert "(16, 28, 28)" in printed
    assert len(list(checkout.glob("out_pictures/*.png"))) == 5


def test_the_readme(checkout):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert blocks
    run_python("-c", "\n".join(blocks), cwd=checkout)
    assert (checkout / "saved_models/digits/saved_model.pb").exists()
    drawn, shown = (plt.imread(path / "samples.png") for path in (checkout, ROOT / "docs"))
    assert np.abs(drawn - shown).mean() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/gallery/*.md")), ids=lambda page: page.stem)
def test_a_page_of_the_gallery_runs_and_makes_its_pictures(page, checkout):
    assert run_python(ROOT / "examples/gallery.py", page.stem, "--quick", cwd=checkout)
    pictures = set(re.findall(r"]\((.*?\.png)\)", page.read_text())) - {"browser.png"}
    assert {path.name for path in checkout.glob("*.png")} == pictures


@pytest.mark.slow
def test_a_part_written_as_the_docs_say(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/parts.md").read_text(), re.DOTALL)[-1]
    code += """
x = model.sample(3)
x[0, 0] = np.nan
model.save("m.keras")
model.export("exported")
for again in (kvae.load("m.keras"), tf.saved_model.load("exported")):
    np.testing.assert_allclose(again.log_prob(x), model.log_prob(x), atol=0.2)
print("agreed")
"""
    assert "agreed" in run_python("-c", code, cwd=tmp_path)


@pytest.mark.slow
def test_the_penguins_example(tmp_path):
    printed = run_python(ROOT / "examples/penguins.py", cwd=tmp_path)
    assert re.search(r"True +bill_length_mm", printed)
    assert re.search(r"True +species", printed)
