"""A column's type, notation, levels and codes, for files, tables and series. No TensorFlow."""

from kvae.columns.base import Column
from kvae.columns.category import Category
from kvae.columns.date import Date
from kvae.columns.derived import Gap, Span
from kvae.columns.number import Number
from kvae.columns.schema import Schema

__all__ = ["Category", "Column", "Date", "Gap", "Number", "Schema", "Span"]
