"""What a study has beside the image that is reported: its lateral, its prior and its indication."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.dataset.studies import link_studies
from gdmrg_jax.data.vocabulary import Vocabulary
from gdmrg_jax.labeler import POSITIVE, UNLABELLED
from gdmrg_jax.labeler.sides import SIDES

INPUTS = ("lateral", "prior", "indication")
# What a prompt can say of a label's past: nothing, absent, or present on one of `SIDES`.
HISTORIES = 2 + len(SIDES)


class Study(NamedTuple):
    """The further inputs of B images. One that the model does not take is None."""

    shown: Bool[Any, "B 3"]  # in the order of `INPUTS`; what is not shown may hold anything
    lateral: Any = None  # canvases, or patch features
    prior: Any = None
    indication: Int[Any, "B T"] | None = None  # padded with -1


def companions(dataset: Dataset, rows: Sequence[int] | np.ndarray) -> pd.DataFrame:
    """For each image, the rows of its `lateral` and its `prior` or -1, and its `indication`."""
    images = dataset.manifest.loc[rows]
    studies = link_studies(dataset.manifest).set_index("study").loc[images["study"]]
    # A prior from another split would carry its labels across.
    splits = dataset.manifest["split"].to_numpy()
    apart = splits[studies["prior_frontal"].to_numpy()] != images["split"].to_numpy()
    return pd.DataFrame(
        {
            "lateral": np.where(images["view"] == "frontal", studies["lateral"], -1),
            "prior": np.where(apart, -1, studies["prior_frontal"]),
            "indication": images.get("indication", pd.Series("", images.index)).to_numpy(),
        }
    )


def present(found: pd.DataFrame) -> Bool[np.ndarray, "N 3"]:
    """Which of `INPUTS` each of these `companions` has."""
    return np.column_stack([found["lateral"] >= 0, found["prior"] >= 0, found["indication"] != ""])


def indication_tokens(
    texts: Sequence[str], vocabulary: Vocabulary, most: int
) -> Int[np.ndarray, "N most"]:
    """The first word pieces of each text."""
    tokens = np.full((len(texts), most), -1, np.int32)
    for row, pieces in zip(tokens, vocabulary.encode(texts), strict=True):
        row[: len(pieces)] = pieces[:most]
    return tokens


def history(states: Int[np.ndarray, "N C"], sides: Int[np.ndarray, "N C"]) -> np.ndarray:
    """What a prompt says of a prior with these states and sides."""
    return np.where(states == POSITIVE, 2 + sides, states != UNLABELLED)


def marks(
    states: Int[np.ndarray, "N C"], sides: Int[np.ndarray, "N C"], past: np.ndarray | int = 0
) -> Int[np.ndarray, "N C"]:
    """Each label's side and `history` as one number, which is 0 where there is neither."""
    return (states == POSITIVE) * sides + len(SIDES) * np.asarray(past, np.int32)
