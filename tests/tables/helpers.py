"""What the tests of tables share."""

import json
from pathlib import Path

import pandas as pd

from kvae.columns import Schema

CASES = Path(__file__).parent / "cases"  # made-up tables
BOOKINGS = pd.read_csv(CASES / "bookings.csv")
BOOKING_RULES = {
    "city fixes country",
    "city confines lat",
    "city confines lon",
    "departure > arrival",
    "room confines rate",
    "net == rate * (departure - arrival)",
    "total == net + extras",
    "member explains the gaps in points",
}
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


def repeated(cells, times=6):
    return pd.concat([pd.Series(cells)] * times, ignore_index=True)


def schema_of(cells, kind=None):
    """The schema of the one column "a", after it has been saved and loaded."""
    schema = Schema.infer(pd.DataFrame({"a": cells}), {"a": kind} if kind else {})
    return Schema.from_json(json.loads(json.dumps(schema.to_json())))


def round_trip(cells, kind=None):
    schema = schema_of(cells, kind)
    return schema.decode(schema.encode(pd.DataFrame({"a": cells})))["a"].rename(None)
