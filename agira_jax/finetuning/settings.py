"""Every setting of fine-tuning."""

import dataclasses
from typing import Literal

from agira_jax.core.ranges import Count, Positive, PositiveShare, check_ranges, require_of
from agira_jax.core.training.task import LoopSettings


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """Which labels are learnt from."""

    path: str = ""
    workers: int = 0
    labels: tuple[str, ...] = ()  # empty: all
    shots: int = 0  # positives, and as many negatives, for each label; 0: all
    share: PositiveShare = 1.0  # of the training patients
    blank: Literal["auto", "absent", "missing"] = "auto"  # what an empty cell means


@dataclasses.dataclass(frozen=True)
class TrainSettings(LoopSettings):
    """For the methods that change the image encoder."""

    epochs: float = 5.0
    batch_size: Count = 32  # at most
    learning_rate: float = 0.0  # 0: 1e-4 for the adapters, and 1e-5 for all weights
    weight_decay: float = 0.05


@dataclasses.dataclass(frozen=True)
class Settings:
    """One fine-tuning. `init_from` is the export that it starts from."""

    seed: int = 0
    init_from: str = ""
    method: Literal["probe", "adapters", "all"] = "probe"
    freedom: Positive = 0.035  # the prior's deviation for each weight, on standardised features
    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()

    def check(self) -> None:
        """Refuses values that make no sense."""
        check_ranges(self)
        self.train.check()
        require_of(self, "data.share", self.data.share == 1 or not self.data.shots, "1 with shots")
