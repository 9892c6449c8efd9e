"""Eighteen labels for a report, from readable rules or from a user's CheXbert checkpoint."""

from gdmrg_jax.labeler.labelers import Labeler, load_labeler
from gdmrg_jax.labeler.names import (
    BLANK,
    CHEXPERT_LABELS,
    LABELS,
    NEGATIVE,
    POSITIVE,
    STATES,
    SYNONYMS,
    UNCERTAIN,
    UNLABELLED,
)
from gdmrg_jax.labeler.rules import label_report

__all__ = [
    "BLANK",
    "CHEXPERT_LABELS",
    "LABELS",
    "NEGATIVE",
    "POSITIVE",
    "STATES",
    "SYNONYMS",
    "UNCERTAIN",
    "UNLABELLED",
    "Labeler",
    "label_report",
    "load_labeler",
]
