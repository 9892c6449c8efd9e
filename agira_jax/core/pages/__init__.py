"""What a command leaves for people to read: pages, pictures and result files."""

from typing import TYPE_CHECKING

from agira_jax.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from agira_jax.core.pages.files import claim_output, write_csv, write_json
    from agira_jax.core.pages.page import Card, Page
    from agira_jax.core.pages.pictures import overlay, write_png
    from agira_jax.core.pages.plots import new_figure
    from agira_jax.core.pages.training import training_page

__all__ = [
    "Card",
    "Page",
    "claim_output",
    "new_figure",
    "overlay",
    "training_page",
    "write_csv",
    "write_json",
    "write_png",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "Card": "agira_jax.core.pages.page",
        "Page": "agira_jax.core.pages.page",
        "claim_output": "agira_jax.core.pages.files",
        "new_figure": "agira_jax.core.pages.plots",
        "overlay": "agira_jax.core.pages.pictures",
        "training_page": "agira_jax.core.pages.training",
        "write_csv": "agira_jax.core.pages.files",
        "write_json": "agira_jax.core.pages.files",
        "write_png": "agira_jax.core.pages.pictures",
    },
)
