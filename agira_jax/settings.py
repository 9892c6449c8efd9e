"""Every AGIRA setting, with the paper's value (Table 4) as its default."""

import dataclasses
import operator
from dataclasses import field
from typing import Any

from agira_jax.core.config import require
from agira_jax.core.nn.resample import Augmentation
from agira_jax.core.training.task import LoopSettings


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """Which studies train, and how they are varied."""

    path: str = ""
    workers: int = 0
    cohort: str = "paper"
    routing: str = "paper"
    lateral: bool = True
    temporal: bool = True
    shuffle_sentences: bool = True
    sentence_dropout: float = 0.0
    crop_jitter: float = 0.0
    prior_crop_share: float = 0.0
    augmentation: Augmentation = field(
        default_factory=lambda: Augmentation(20.0, 10.0, 0.1, 0.05, 0.2, 0.2)
    )
    phantom_patients: int = 1000


@dataclasses.dataclass(frozen=True)
class ScratchSettings:
    """The size of an encoder that has no pretrained weights."""

    width: int = 64
    layers: int = 2
    patch: int = 8


@dataclasses.dataclass(frozen=True)
class ModelSettings:
    """The backbones, what they see, and which of their weights learn."""

    image_weights: str = "MRM.pth"
    text_weights: str = "microsoft/BiomedVLP-CXR-BERT-specialized@v1.1"
    trainable: str = "sensors"
    sensor_ratio: float = 0.25
    embedding: int = 128
    image_blocks: int = 0
    stem_blocks: int = 0
    pooling: str = "cls"
    standardise_heads: bool = False
    image_size: int = 224
    view_fraction: float = 0.875
    crop_size: int = 224
    crop_margin: float = 0.05
    text_length: int = 128
    text_dropout: bool = True
    anatomy_score_weight: float = 0.5
    scratch: ScratchSettings = field(default_factory=ScratchSettings)


@dataclasses.dataclass(frozen=True)
class LossSettings:
    """The terms of Eq. 17. A term whose weight is 0 is never computed."""

    global_weight: float = 1.0
    anatomy_weight: float = 1.0
    mim_weight: float = 1.0
    mlm_weight: float = 1.0
    region_weights: tuple[float, ...] = (1.0, 1.0, 1.0)
    temperature: float = 0.07
    soft_threshold: float = 0.3
    soft_text_weight: float = 0.5
    soft_lateral_weight: float = 0.2
    twins_are_negatives: bool = True
    full_to_full: bool = False
    image_mask_ratio: float = 0.75
    crop_mask_ratio: float = 0.0
    text_mask_ratio: float = 0.5


@dataclasses.dataclass(frozen=True)
class TrainSettings(LoopSettings):
    """AdamW, its schedule, and how a batch is fitted into memory."""

    epochs: float = 15.0
    batch_size: int = 144
    learning_rate: float = 1e-4
    warmup_fraction: float = 2 / 3  # 10 epochs of 15
    weight_decay: float = 0.05
    betas: tuple[float, ...] = (0.9, 0.95)
    micro_batches: int = 0
    remat: bool = False
    shapes: int = 3
    validation_studies: int = 1000
    evaluate: bool = True


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run. docs/configuration.md explains each key."""

    preset: str = "paper"
    seed: int = 0
    init_from: str = ""
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    train: TrainSettings = field(default_factory=TrainSettings)

    def check(self) -> None:
        """Refuses values that make no sense, alone or together."""
        data, model, loss, train = self.data, self.model, self.loss, self.train
        train.check()
        for key, choices in _CHOICES.items():
            self._require(key, self._get(key) in choices, f"one of {', '.join(choices)}")
        for key in _POSITIVE:
            self._require(key, self._get(key) > 0, "above 0")
        for key in _NOT_NEGATIVE:
            self._require(key, self._get(key) >= 0, "at least 0")
        for key in _FRACTIONS:
            self._require(key, 0 <= self._get(key) <= 1, "between 0 and 1")
        regions = loss.region_weights
        usable = len(regions) == 3 and min(regions) >= 0 and sum(regions) > 0
        self._require("loss.region_weights", usable, "three weights: left lung, right lung, heart")
        usable = len(train.betas) == 2 and all(0 <= beta < 1 for beta in train.betas)
        self._require("train.betas", usable, "two numbers from 0 to below 1")
        self._require("loss.soft_threshold", loss.soft_threshold < 1, "below 1")
        self._require("model.text_length", model.text_length >= 8, "at least 8")
        shared = loss.soft_text_weight + loss.soft_lateral_weight
        self._require("loss.soft_text_weight", shared <= 1, "at most 1 - loss.soft_lateral_weight")
        aligned = loss.global_weight or loss.anatomy_weight
        self._require("loss.global_weight", bool(aligned), "above 0 if loss.anatomy_weight is 0")
        usable = bool(model.stem_blocks) or not model.standardise_heads
        self._require("model.standardise_heads", usable, "false unless model.stem_blocks is set")
        if model.stem_blocks:
            why = "where model.stem_blocks is set, since the stem's output is computed only once"
            self._require("model.trainable", model.trainable == "sensors", f"sensors {why}")
            self._require("loss.mim_weight", not loss.mim_weight, f"0 {why}")
            self._require("data.crop_jitter", not data.crop_jitter, f"0 {why}")
            self._require("data.augmentation", data.augmentation == Augmentation(), f"all 0 {why}")

    def _get(self, key: str) -> Any:
        return operator.attrgetter(key)(self)

    def _require(self, key: str, holds: bool, expected: str) -> None:
        require(holds, key, self._get(key), expected)


_CHOICES = {
    "data.cohort": ("paper", "any"),
    "data.routing": ("paper", "extended"),
    "model.pooling": ("cls", "mean"),
    "model.trainable": ("sensors", "norms_and_heads", "all"),
}
_POSITIVE = (
    *("data.phantom_patients", "loss.temperature", "train.learning_rate", "train.shapes"),
    *("model.sensor_ratio", "model.embedding", "model.image_size", "model.view_fraction"),
    *("model.crop_size", "model.scratch.width", "model.scratch.layers", "model.scratch.patch"),
)
_NOT_NEGATIVE = (
    *("seed", "data.workers", "model.image_blocks", "model.stem_blocks", "model.crop_margin"),
    *("loss.global_weight", "loss.anatomy_weight", "loss.mim_weight", "loss.mlm_weight"),
    *("train.weight_decay", "train.micro_batches", "train.validation_studies"),
)
_FRACTIONS = (
    *(
        "data.sentence_dropout",
        "data.crop_jitter",
        "data.prior_crop_share",
        "train.warmup_fraction",
    ),
    *("model.view_fraction", "model.anatomy_score_weight"),
    *("loss.soft_text_weight", "loss.soft_lateral_weight"),
    *("loss.image_mask_ratio", "loss.crop_mask_ratio", "loss.text_mask_ratio"),
)
