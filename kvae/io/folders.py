"""The files in a folder."""

import os
from pathlib import Path


def walk(root: Path) -> list[Path]:
    """Those that are not hidden, at any depth. A link is followed, but no folder is read twice."""
    paths, seen, real = [], set(), root.resolve()
    for name, inner, names in os.walk(root, followlinks=True):
        folder, target = Path(name), Path(name).resolve()
        leads_back = folder.is_symlink() and (real in target.parents or target in real.parents)
        if target in seen or (leads_back and folder != root):
            inner.clear()
            continue
        seen.add(target)
        inner[:] = sorted(entry for entry in inner if not entry.startswith("."))
        paths += [folder / entry for entry in names if not entry.startswith(".")]
    return sorted(paths)
