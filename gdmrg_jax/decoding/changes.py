"""Whether what a sentence says of a change fits the classifier's reading of both studies."""

import re

import numpy as np
from jaxtyping import Bool, Int

from gdmrg_jax.labeler import BLANK, POSITIVE

_NEW = re.compile(r"\b(?:new|newly|interval development)\b", re.IGNORECASE)
_KEPT = re.compile(
    r"\b(?:unchanged|stable|again|persist\w+|wors\w+|improv\w+|resolving)\b", re.IGNORECASE
)
_GONE = re.compile(r"\b(?:resolved|resolution|no longer|removed|removal)\b", re.IGNORECASE)
_SIDES = re.compile(r"\b(?:(left)|right)\b", re.IGNORECASE)
_ANY_SIDE = 3


def contradicts_prior(
    sentence: str, read: Int[np.ndarray, " C"], past: Int[np.ndarray, " C"]
) -> Bool[np.ndarray, " C"]:
    """The labels that it calls new though the prior had them, or old or gone though it had not.

    `read` is the sentence's states, and `past` the prior's `history`, which is 0 where unknown.
    """
    side = sum({1 if left else 2 for left in _SIDES.findall(sentence)}) or _ANY_SIDE
    had = (past == 2) | ((past > 2) & ((past - 2) & side > 0))  # 2 is positive, on no named side
    wrong = np.zeros(len(past), bool)
    if _NEW.search(sentence):
        wrong |= (read == POSITIVE) & had
    elif _KEPT.search(sentence):
        wrong |= (read == POSITIVE) & ~had
    if _GONE.search(sentence):
        wrong |= (read != BLANK) & (read != POSITIVE) & ~had
    return wrong & (past > 0)
