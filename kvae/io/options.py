"""What the user tells a reader."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Options:
    """The command's options of the same names. What is None is told from the file."""

    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    header_line: int | None = None
    last_line: int | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    key: str | None = None
    background: str | None = None
    size: tuple[int, int] | None = None
