"""The constant baseline: what a system scores that never looks at the image."""

import collections
from collections.abc import Sequence

import numpy as np

from gdmrg_jax.evaluation.protocols import plain_words
from gdmrg_jax.evaluation.text_metrics import bleu, bleu_counts

_CANDIDATES, _SAMPLE = 50, 400


def constant_report(reports: Sequence[str]) -> str:
    """Of the commonest reports, returns the one whose BLEU-4 against `reports` is highest."""
    sample = [plain_words(text) for text in reports[:: -(-len(reports) // _SAMPLE)]]

    def score(candidate: str) -> float:
        words = plain_words(candidate)
        return float(bleu(np.sum([bleu_counts(words, text) for text in sample], axis=0))[-1])

    commonest = collections.Counter(reports).most_common(_CANDIDATES)
    return max((text for text, _ in commonest), key=score)


def distinct_reports(reports: Sequence[str]) -> int:
    """Counts the reports that differ in more than letter case, spacing or punctuation."""
    words = (plain_words(text).split() for text in reports)
    return len({tuple(word for word in report if word[0].isalnum()) for report in words})
