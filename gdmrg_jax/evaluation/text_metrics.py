"""BLEU, ROUGE-L and CIDEr, with the conventions of the COCO caption scorers.

Each is split into numbers for one report and a formula over their sums, so that a bootstrap
resamples reports without reading them again.
"""

import collections
import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from agira_jax.core.errors import UserError

ORDERS = (1, 2, 3, 4)
METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider")

Grams = collections.Counter[tuple[str, ...]]


def text_metrics(generated: Iterable[str], references: Iterable[str]) -> dict[str, float]:
    """Scores reports against one reference each, on the text as given.

    Words are parted by white space and nothing is cleaned, so "clear." differs from "clear .".

    Example:
        >>> text_metrics(["the lungs are clear"], ["the lungs are both clear"])["rouge_l"]
        0.8714285714285714
    """
    outputs, truths = _texts(generated, "generated"), _texts(references, "references")
    if len(outputs) != len(truths) or not outputs:
        raise UserError(
            f"there are {len(outputs)} generated reports and {len(truths)} references; "
            "give one reference for each report, and at least one pair"
        )
    scores = scores_of(report_statistics(outputs, truths).sum(axis=0))
    return {name: float(score) for name, score in scores.items()}


def report_statistics(
    generated: Sequence[str], references: Sequence[str]
) -> Float[np.ndarray, "reports 13"]:
    """Returns each report's ten BLEU counts, its ROUGE-L, its CIDEr, and a 1 to count it by."""
    pairs = list(zip(generated, references, strict=True))
    return np.column_stack(
        [
            [bleu_counts(*pair) for pair in pairs],
            [rouge_l(*pair) for pair in pairs],
            cider(generated, references),
            np.ones(len(pairs)),
        ]
    )


def scores_of(totals: Float[np.ndarray, "*draws 13"]) -> dict[str, Float[np.ndarray, "*draws"]]:
    """Turns sums of `report_statistics` into the scores that `METRICS` names."""
    with np.errstate(invalid="ignore"):
        means = totals[..., 10:12] / totals[..., 12:]
    scores = np.concatenate([bleu(totals[..., :10]), means], axis=-1)
    return dict(zip(METRICS, np.moveaxis(scores, -1, 0), strict=True))


def bleu_counts(generated: str, reference: str) -> list[int]:
    """Returns clipped matches and candidates for each order, then the two lengths."""
    output, truth = _grams(generated), _grams(reference)
    matches = [(ours & theirs).total() for ours, theirs in zip(output, truth, strict=True)]
    return [*matches, *(grams.total() for grams in output), output[0].total(), truth[0].total()]


def bleu(totals: Float[np.ndarray, "*draws 10"]) -> Float[np.ndarray, "*draws 4"]:
    """Corpus BLEU-1 to BLEU-4. The small constants are the scorers' only smoothing."""
    precisions = (totals[..., :4] + 1e-15) / (totals[..., 4:8] + 1e-9)
    ratio = (totals[..., 8:9] + 1e-15) / (totals[..., 9:10] + 1e-9)
    brevity = np.exp(np.minimum(1 - 1 / ratio, 0))
    return brevity * np.cumprod(precisions, axis=-1) ** (1 / np.array(ORDERS))


def rouge_l(generated: str, reference: str, beta: float = 1.2) -> float:
    """The F-measure of the longest common subsequence. As in COCO, each space parts two words."""
    output, truth = generated.split(" "), reference.split(" ")
    common = _common_length(output, truth)
    return (1 + beta**2) * common / (len(output) + beta**2 * len(truth))


def cider(generated: Sequence[str], references: Sequence[str], sigma: float = 6.0) -> list[float]:
    """CIDEr-D of each report. Word weights come from `references`, so one report alone scores 0."""
    frequency = collections.Counter(
        gram for reference in references for grams in _grams(reference) for gram in grams
    )
    log_count = math.log(len(references))

    def weigh(grams: Grams) -> dict[tuple[str, ...], float]:
        return {g: n * (log_count - math.log(frequency.get(g, 1))) for g, n in grams.items()}

    scores = []
    for output, truth in zip(map(_grams, generated), map(_grams, references), strict=True):
        similarity = 0.0
        for ours, theirs in zip(map(weigh, output), map(weigh, truth), strict=True):
            overlap = sum(min(w, theirs[g]) * theirs[g] for g, w in ours.items() if g in theirs)
            if overlap:
                similarity += overlap / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))
        # The COCO scorer measures length in bigrams.
        penalty = math.exp(-((output[1].total() - truth[1].total()) ** 2) / (2 * sigma**2))
        scores.append(10 * penalty * similarity / len(ORDERS))
    return scores


@functools.lru_cache(maxsize=2048)
def _grams(text: str) -> tuple[Grams, ...]:
    words = text.split()
    return tuple(
        collections.Counter(zip(*(words[shift:] for shift in range(order)), strict=False))
        for order in ORDERS
    )


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    """The longest common subsequence, with a row of the usual table held in one integer's bits."""
    places: dict[str, int] = {}
    for position, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << position
    row = full = (1 << len(first)) - 1
    for word in second:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(first) - row.bit_count()


def _texts(texts: Iterable[str], name: str) -> list[str]:
    items = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str | dict) or not all(isinstance(item, str) for item in items):
        raise UserError(f"{name} must be a list of strings, one a report; use '' for an empty one")
    return items
