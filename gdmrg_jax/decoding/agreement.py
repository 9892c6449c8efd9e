"""Choosing the report that says what the classifier found. This is ours, not the paper's."""

import collections
import dataclasses
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from agira_jax.core.text.reports import split_sentences
from gdmrg_jax.labeler import NEGATIVE, POSITIVE, Labeler
from gdmrg_jax.labeler.sides import read_sides
from gdmrg_jax.states import LabelSet

_WORD = re.compile(r"\w+|[.]")
_ORDERS = (1, 2, 3, 4)
# Counting a rival's words more than one's own makes up for the samples' leaning to short reports.
_RECALL = 2.0
_WHERE = ("", " on the left", " on the right", " on both sides")  # as `SIDES`
_VAGUE = (" abnormal", " other")  # These name a group of findings, and would make no sentence.


@dataclasses.dataclass(frozen=True)
class Judge:
    """Reads reports back, and holds them to the states that prompted them."""

    labeler: Labeler
    labels: LabelSet

    def differences(
        self, texts: Sequence[str], states: Int[np.ndarray, "#N C"]
    ) -> Bool[np.ndarray, "N C"]:
        """The labels that are positive on one side only."""
        return (self.labeler(texts) == POSITIVE) != (states == POSITIVE)

    def choose(
        self, candidates: Sequence[str], states: Int[np.ndarray, " C"], sides: np.ndarray | None
    ) -> str:
        """The candidate with the fewest faults, and of equals the one most like the others.

        A candidate also competes as mended with the others' sentences.
        """
        sentences = [split_sentences(text) for text in candidates]
        counts = collections.Counter(each for report in sentences for each in dict.fromkeys(report))
        # Of two sentences that are as common, the longer is more often garbled.
        pool = sorted(counts, key=lambda each: (-counts[each], len(each)))
        pool += [each for each in self._bare(states, sides) if each not in counts]
        read = dict(zip(pool, self.labeler(pool), strict=True))
        placed = dict.fromkeys(pool, np.zeros(len(states), bool))
        if sides is not None:
            placed = dict(zip(pool, self._astray(pool, sides), strict=True))
        mended = (self._mended(report, read, placed, states) for report in sentences)
        texts = [text for text in dict.fromkeys([*candidates, *mended]) if text] or [""]
        faults = self.differences(texts, states) @ np.where(self.labels.no_finding, 0.3, 1)
        if sides is not None:
            faults += 0.6 * self._astray(texts, sides).sum(1)
        best = [text for text, own in zip(texts, faults, strict=True) if own == faults.min()]
        return best[int(consensus(best, candidates).argmax())]

    def _bare(self, states: np.ndarray, sides: np.ndarray | None) -> list[str]:
        """Each positive finding's name as a sentence, for when no candidate states it."""
        return [
            f"{name.capitalize()}{_WHERE[0 if sides is None else sides[label]]}."
            for label, name in enumerate(self.labels.names)
            if states[label] == POSITIVE and not name.endswith(_VAGUE)
        ]

    def _astray(self, texts: Sequence[str], sides: np.ndarray) -> Bool[np.ndarray, "N C"]:
        """Where a text names a side that the classifier did not."""
        return (sides > 0) & (read_sides(texts, self.labeler, self.labels.names) & ~sides > 0)

    def _mended(
        self,
        report: list[str],
        read: dict[str, np.ndarray],
        astray: dict[str, np.ndarray],
        states: np.ndarray,
    ) -> str:
        """Drops what contradicts the states, and borrows the commonest sentence for each gap."""
        counted, wanted = ~self.labels.no_finding, (states == POSITIVE) & ~self.labels.no_finding

        def fits(sentence: str) -> bool:
            own = read[sentence]
            wrong = np.where(wanted, own == NEGATIVE, own == POSITIVE) | astray[sentence]
            return not (wrong & counted).any()

        kept = list(filter(fits, report))
        for label in np.flatnonzero(wanted):
            if not any(read[sentence][label] == POSITIVE for sentence in kept):
                stating = (each for each in read if read[each][label] == POSITIVE and fits(each))
                kept = [*list(stating)[:1], *kept]
        return " ".join(kept)


def consensus(texts: Sequence[str], others: Sequence[str]) -> Float[np.ndarray, " texts"]:
    """Each text's mean F-score against `others`, over runs of one to four words."""
    numbers: dict[tuple[str, ...], int] = {}
    found = [[numbers.setdefault(run, len(numbers)) for run in _runs(t)] for t in (*texts, *others)]
    has = np.zeros((len(found), len(numbers)), np.float32)
    for row, runs in zip(has, found, strict=True):
        row[runs] = 1
    own, rest = has[: len(texts)], has[len(texts) :]
    scores = own @ rest.T / np.maximum(own.sum(1)[:, None] + _RECALL * rest.sum(1), 1)
    # A text is no evidence for itself.
    itself = np.array(texts)[:, None] == np.array(others)
    return (scores.sum(1) - (scores * itself).max(1)) / np.maximum(len(others) - itself.any(1), 1)


def _runs(text: str) -> list[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return [tuple(words[at : at + n]) for n in _ORDERS for at in range(len(words) - n + 1)]
