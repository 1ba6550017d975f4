"""One model for a log of sensors: alarms, gaps and forecasts. See docs/series.md."""

from kvae.series.alarms.monitor import Monitor
from kvae.series.forecasts.forecasting import Forecast
from kvae.series.model import SeriesModel

__all__ = ["Forecast", "Monitor", "SeriesModel"]
