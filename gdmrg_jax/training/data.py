"""The data set that a run's settings name."""

from agira_jax.core.data.dataset import Dataset
from agira_jax.core.data.demo import demo_dataset
from agira_jax.core.errors import UserError
from gdmrg_jax.config import Config


def open_data(config: Config) -> Dataset:
    """The folder at `data.path`. Only the demo can do without one."""
    if config.data.path:
        return Dataset.open(config.data.path)
    if not config.preset.startswith("demo"):
        raise UserError(
            f"the preset {config.preset} trains on real data. Add --config.data.path=DIR, where "
            "DIR comes from python -m gdmrg_jax.prepare."
        )
    return demo_dataset(config.data.phantom_patients, config.image.size)
