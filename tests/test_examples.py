"""The example and the README's code run as written."""

import re
import runpy
import sys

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
    kept = "saved_models/mnist_pretrained*", "examples/data/*.csv", "examples/data/blood_cells.npz"
    for path in (path for pattern in kept for path in ROOT.glob(pattern)):
        (tmp_path / path.relative_to(ROOT)).symlink_to(path)
    return tmp_path


@pytest.fixture
def run_script(checkout, monkeypatch, capsys):
    """Runs a script in `checkout`, and in this process, which has TensorFlow loaded already."""

    def run(path, *args):
        monkeypatch.chdir(checkout)
        monkeypatch.setattr(sys, "argv", [*map(str, (path, *args))])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_mnist_example(checkout, run_script):
    options = ["--epochs", 1, "--data", "examples/data/mnist.npz", "--out", "out"]
    printed = run_script(ROOT / "examples/train_mnist.py", *options)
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
def test_a_page_of_the_gallery_runs_and_makes_its_pictures(page, checkout, run_script):
    assert run_script(ROOT / "examples/gallery.py", page.stem, "--quick")
    pictures = set(re.findall(r"]\((.*?\.png)\)", page.read_text())) - {"browser.png"}
    assert {path.name for path in checkout.glob("*.png")} == pictures


@pytest.mark.slow
def test_the_guide_to_making_it_your_own(checkout, run_script):
    guide = (ROOT / "docs/make-it-your-own.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    (checkout / "guide.py").write_text("\n".join(blocks))
    printed = run_script("guide.py")
    assert float(re.findall(r"accuracy: (.*)", printed)[0]) > 0.5
    assert float(re.findall(r"alarms: (.*)", printed)[0]) > 0.5
    assert {path.name for path in checkout.glob("*.png")} == {"denoised.png", "bold.png"}
    assert {path.name for path in (checkout / "logs").iterdir()} == {"samples", "train"}


@pytest.mark.slow
def test_a_part_written_as_the_docs_say(checkout, run_script):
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
    (checkout / "part.py").write_text(code)
    assert "agreed" in run_script("part.py")


@pytest.mark.slow
def test_the_penguins_example(run_script):
    printed = run_script(ROOT / "examples/penguins.py")
    assert re.search(r"True +bill_length_mm", printed)
    assert re.search(r"True +species", printed)
