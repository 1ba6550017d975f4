"""Runs the code of a page of docs/gallery, from the top of a clone. Pictures land there too."""

import argparse
import os
import re
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

PAGES = {page.stem: page for page in (Path(__file__).parents[1] / "docs/gallery").glob("*.md")}
QUICK = {
    r"epochs=\d+": "steps_per_epoch=10",
    r"fit_prior\(x\)": "fit_prior(x, max_steps=10)",
    r"PhotoModel\(": "PhotoModel(size=112, ",
    r"(load_sample_images\(\).images\))\[.*]": r"\1[:, :60, :80]",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("page", choices=sorted(PAGES))
parser.add_argument("--quick", action="store_true", help="train for a few steps only")
args = parser.parse_args()
code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[args.page].read_text(), re.DOTALL))
for pattern, quicker in QUICK.items() if args.quick else ():
    code = re.sub(pattern, quicker, code)
exec(code, {})
