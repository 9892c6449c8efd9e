"""Word pieces as text that a person would write."""

import re
from collections.abc import Iterable

# An uncased vocabulary loses these capitals. XXXX is what Open-i has in place of a redaction.
_CAPITALS = re.compile(
    r"\b(?:aicd|ap|ards|cabg|chf|copd|ct|cvc|djd|ecg|ekg|et|ett|ge|icd|ij|iv|ivc|lll|lul|mri|ng|"
    r"og|pa|picc|rll|rml|rul|svc|tb|xxxx|[ctls]\d{1,2})\b"
)
_SPACING = (
    (r" ##", ""),
    (r"^##", ""),
    (r" ([.,;:!?%)\]])", r"\1"),
    (r"([(\[]) ", r"\1"),
    (r" ?([-/']) ?", r"\1"),
    (r"(?<=\d) x(?=\d)", " x "),
    (r"\b([aeip])\. ([egm])\.", r"\1.\2."),
)
_SENTENCE_START = re.compile(r"(?:^|(?<!\b[a-z]\.[a-z])(?<!\bvs)[.!?] )[a-z]")


def readable(pieces: Iterable[str], finished: bool = True) -> str:
    """Joins word pieces, with usual spacing and sentence case.

    A report that was cut off (`finished=False`) loses its last, broken sentence, whose missing
    end could reverse its meaning, unless that is all there is.
    """
    pieces = list(pieces)
    if not finished and "." in pieces:
        del pieces[len(pieces) - pieces[::-1].index(".") :]
    text = " ".join(pieces)
    for pattern, replacement in _SPACING:
        text = re.sub(pattern, replacement, text)
    text = _CAPITALS.sub(lambda match: match[0].upper(), text)
    return _SENTENCE_START.sub(lambda match: match[0].upper(), text)
