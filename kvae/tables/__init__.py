"""One model for a pandas DataFrame: anomalies, imputation and synthetic rows."""

from kvae.io import read
from kvae.tables.model import TableModel

__all__ = ["TableModel", "read"]
