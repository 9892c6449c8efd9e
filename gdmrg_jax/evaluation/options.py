"""Everything that an evaluation's scores depend on, besides the reports and the data."""

import dataclasses

from agira_jax.core.errors import UserError
from gdmrg_jax.evaluation.protocols import find_protocol


@dataclasses.dataclass(frozen=True)
class Options:
    """How reports are scored.

    Attributes:
        protocols: Names in `PROTOCOLS`. The wording is scored under each.
        labeler: "rules", or the path of a CheXbert checkpoint.
        uncertain: Whether an uncertain finding counts as "negative" or "positive".
        per: "study" scores each study's frontal image; "image" scores every image.
        meteor: Adds METEOR, which needs Java and the `meteor` extra.
        allow_missing: Scores a predictions file that covers only some of the cases.
        examples: Shows images and reports on the page.
        resamples: Of patients, for the 95% intervals.
        seed: Of the resamples and of the choice of examples.
        encoding: Of a predictions file, if it is not to be detected.
        sheet: Of a predictions file that is a workbook.
    """

    protocols: tuple[str, ...] = ("plain", "r2gen")
    labeler: str = "rules"
    uncertain: str = "negative"
    per: str = "study"
    meteor: bool = False
    allow_missing: bool = False
    examples: bool = True
    resamples: int = 2000
    seed: int = 0
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name in self.protocols or ("",):
            find_protocol(name)
        if self.uncertain not in ("negative", "positive"):
            raise UserError(f"uncertain must be 'negative' or 'positive', not {self.uncertain!r}")
        if self.per not in ("study", "image"):
            raise UserError(f"per must be 'study' or 'image', not {self.per!r}")
        if self.resamples < 0 or self.seed < 0:
            raise UserError("the number of resamples and the seed cannot be negative")
