import pytest

from gdmrg_jax.training.run import run_training
from tests.gdmrg import tiny


@pytest.fixture(scope="session")
def run_config():
    # The rates are far too high, so that the validation loss stalls and the plateau acts.
    return tiny.config(optimizer__decoder_rate=0.5, optimizer__joint_classifier_rate=0.5)


@pytest.fixture(scope="session")
def run(run_config, tmp_path_factory):
    """A finished run of twelve steps, with every second step's checkpoint."""
    return run_training(run_config, tmp_path_factory.mktemp("gdmrg") / "run")
