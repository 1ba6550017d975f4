"""Pictures of a model. Each function returns a Matplotlib figure: call `savefig` on it.

The figures do not go through pyplot, so they need no display and are never left open.
"""

from kvae.plots.charts import diagnosis, latent_space, training_curves
from kvae.plots.images import (
    image_grid,
    interpolation,
    manifold,
    reconstructions,
    samples,
    styles,
    traversals,
)
from kvae.plots.maps import anomalies, defects
from kvae.plots.series import timeline
from kvae.plots.tables import columns

__all__ = [
    "anomalies",
    "columns",
    "defects",
    "diagnosis",
    "image_grid",
    "interpolation",
    "latent_space",
    "manifold",
    "reconstructions",
    "samples",
    "styles",
    "timeline",
    "training_curves",
    "traversals",
]
