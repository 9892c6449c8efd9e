"""GDMRG's settings: `--config=configs/gdmrg.py[:preset,...]`.

Presets: paper, open, small, demo. Ablations: no_dse, no_tki, no_tasl, no_ots, no_dgsa.
To keep settings of your own, copy this file and change `config` before it is returned.
"""

from ml_collections import ConfigDict

from gdmrg_jax.presets import PRESETS


def get_config(presets: str = "") -> ConfigDict:
    config = PRESETS.config(presets)
    return config  # noqa: RET504
