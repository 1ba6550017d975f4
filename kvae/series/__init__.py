"""One model for a log of sensors: alarms, gaps and forecasts. See docs/series.md."""

from kvae.series.forecasting import Forecast
from kvae.series.model import SeriesModel
from kvae.series.monitor import Monitor

__all__ = ["Forecast", "Monitor", "SeriesModel"]
