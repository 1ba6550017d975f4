"""The files in a folder."""

import os
from pathlib import Path

# Where file servers and systems keep thumbnails, deleted files and old copies. In small letters.
_SYSTEM_NAMES = {
    *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot"),  # Synology
    *("@__thumb", "@recycle", "@recently-snapshot", "@transcode"),  # QNAP
    *("$recycle.bin", "recycler", "system volume information", "thumbs.db"),  # Windows
    *("__macosx", "network trash folder", "lost+found", "~snapshot", "~snapsht"),
}


def walk(root: Path) -> list[Path]:
    """Those that are not hidden, at any depth. A link is followed, but no folder is read twice."""
    paths = []
    seen = set()
    real = root.resolve()
    for name, inner, names in os.walk(root, followlinks=True):
        folder = Path(name)
        target = Path(name).resolve()
        leads_back = folder.is_symlink() and (real in target.parents or target in real.parents)
        if target in seen or (leads_back and folder != root):
            inner.clear()
            continue
        seen.add(target)
        inner[:] = sorted(entry for entry in inner if not _is_hidden(entry))
        paths += [folder / entry for entry in names if not _is_hidden(entry)]
    return sorted(paths)


def _is_hidden(name: str) -> bool:
    is_thumbnail = name.lower().endswith(".thm")  # which a camera puts beside a film
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES or is_thumbnail
