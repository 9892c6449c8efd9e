"""AGIRA: anatomy-guided alignment of chest radiographs with their reports."""

from typing import TYPE_CHECKING

from agira_jax.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from agira_jax.core.data.dataset import Dataset
    from agira_jax.core.data.images import read_image
    from agira_jax.core.errors import UserError
    from agira_jax.data.routing import route_report
    from agira_jax.inference import load

__all__ = ["Dataset", "UserError", "load", "read_image", "route_report"]
__version__ = "1.0.0"

__getattr__ = lazy_attributes(
    __name__,
    {
        "Dataset": "agira_jax.core.data.dataset",
        "UserError": "agira_jax.core.errors",
        "load": "agira_jax.inference",
        "read_image": "agira_jax.core.data.images",
        "route_report": "agira_jax.data.routing",
    },
)
