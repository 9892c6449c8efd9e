"""The side on which a report puts each finding."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int8

from agira_jax.core.text.reports import split_sentences
from gdmrg_jax.labeler.labelers import Labeler
from gdmrg_jax.labeler.names import LABELS, POSITIVE, UNCERTAIN

SIDES = ("", "left", "right", "both")  # so that left | right is both

_BOTH = re.compile(
    r"\b(?:bilateral(?:ly)?|bibasilar|bibasal|biapical|both|(?:left|right) (?:and|\w+ than) "
    r"(?:the )?(?:left|right))\b"
)
_PARTS = re.compile(r"[,;]|\b(?:and|with)\b")


def read_sides(
    texts: Sequence[str], labeler: Labeler, names: Sequence[str] = LABELS
) -> Int8[np.ndarray, "reports labels"]:
    """The index in `SIDES` of each of the labeler's `names` that a report states, else 0."""
    sentences = [split_sentences(text) for text in texts]
    sided = sorted({each for report in sentences for each in report if _side(each)})
    parts = [_PARTS.split(_BOTH.sub("bilateral", each.lower())) for each in sided]
    stated = np.isin(labeler(sided), (POSITIVE, UNCERTAIN))
    in_part = iter(np.isin(labeler([p for each in parts for p in each]), (POSITIVE, UNCERTAIN)))
    found = {}
    for sentence, own, wanted in zip(sided, parts, stated, strict=True):
        near = np.bitwise_or.reduce([next(in_part) * _side(part) for part in own])
        # "Cardiomegaly and a left effusion" gives the heart no side.
        found[sentence] = wanted * (near if near.any() else _side(sentence))
    sides = np.zeros((len(texts), stated.shape[1]), np.int8)
    for row, report in zip(sides, sentences, strict=True):
        for sentence in report:
            row |= np.int8(found.get(sentence, 0))
    return sides * (np.array(names) != "no finding")


def _side(text: str) -> int:
    text = text.lower()
    if _BOTH.search(text):
        return SIDES.index("both")
    return sum(1 + bit for bit, side in enumerate(SIDES[1:3]) if re.search(rf"\b{side}\b", text))
