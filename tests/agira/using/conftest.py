import pytest
from PIL import Image

import agira_jax
from agira_jax.core.runs import open_data, run_training
from agira_jax.system import SYSTEM
from tests.agira.tiny import tiny_settings


@pytest.fixture(scope="session")
def phrase_settings():
    """What `small` has, on a tiny model: a stem, phrases, the segmenter and equalised films."""
    ours = {"model.equalise": True, "model.crops": "segmenter", "loss.phrase_weight": 5}
    ours |= {"model.stem_blocks": -1, "model.standardise_heads": True, "model.trainable": "sensors"}
    ours |= {"loss.mim_weight": 0, "loss.mlm_weight": 0, "data.lateral": False}
    ours |= {"data.temporal": False, "data.phantom_patients": 120, "train.steps": 6}
    return tiny_settings(**ours)


@pytest.fixture(scope="session")
def phrase_run(phrase_settings, tmp_path_factory):
    return run_training(SYSTEM, phrase_settings, tmp_path_factory.mktemp("phrases") / "run")


@pytest.fixture(scope="session")
def model(phrase_run):
    return agira_jax.load(phrase_run)


@pytest.fixture(scope="session")
def dataset(phrase_settings):
    return open_data(SYSTEM, phrase_settings)


@pytest.fixture
def films(dataset, tmp_path):
    (tmp_path / "films").mkdir()
    for row in (0, 2, 4):
        Image.fromarray(dataset.pixels(row)).save(tmp_path / "films" / f"{row}.png")
    return tmp_path / "films"
