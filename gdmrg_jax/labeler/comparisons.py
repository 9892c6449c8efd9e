"""Reports without their comparisons, for a model that is not shown the earlier study."""

import functools
import re

from agira_jax.core.text.reports import split_sentences
from gdmrg_jax.labeler.names import LABELS, POSITIVE
from gdmrg_jax.labeler.rules import report_states

_STUDY = r"(?:exam(?:ination)?|stud(?:y|ies)|radiograph|film|image|x-ray|ct|scan|comparison)s?"
_EARLIER = r"(?:prior|previous|preceding|earlier|last|old|(?:most )?recent|comparison|yesterday's)"
_THEN = (
    rf"(?:the )?(?:{_EARLIER}(?: (?:[\w-]+ ){{0,2}}?{_STUDY})|{_STUDY}|priors?(?! [a-z])"
    rf"|previous(?! [a-z])|before|yesterday|xxxx|_+)(?: (?:of|from|dated) (?:xxxx|[\d/_-]+))?"
)
_SAME = r"stable|unchanged|(?:not|little) (?:\w+ly )?changed"
_CHANGED = (
    r"new|worse(?:ned|ning)?|improv(?:ed|ing)|resolving|persist(?:ent|ing)|progress(?:ed|ive)"
)
_DEGREE = r"(?:(?:\w+ly|somewhat|much|overall) )?"
_TREND = rf"{_DEGREE}(?:{_SAME}|{_CHANGED})(?: in (?:size|appearance|position|extent))?"
# "Increased markings" and "prior granulomatous disease" compare with nothing.
_AGAINST = (
    rf"(?:(?:as |when )?(?:compared|relative|in comparison) (?:to|with)|since|than on) {_THEN}"
)
_MOVED = rf"(?:{_TREND}|{_DEGREE}(?:similar|(?:in|de)creased(?: in size)?|larger|smaller))"
_CHANGE = rf"(?:{_MOVED},? (?:{_AGAINST}|(?:from|to) {_THEN})|{_TREND})"
_GONE = r"resolved|resolution|removed|removal|no longer|has cleared|have cleared"

_COMPARES = re.compile(
    rf"\b(?:{_CHANGE}|{_AGAINST}|{_GONE}|{_EARLIER} {_STUDY}|interval|again|remains?|persists?|"
    r"redemonstrat\w+|previously|comparison|as before|improvement|no (?:\w+ )?changes?|"
    r"(?:has|have) (?:\w+ly )?(?:in|de)creased)\b",
    re.IGNORECASE,
)
_REWRITES = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (rf"(?:,| and| but),? (?:which |this )?(?:is |are )?{_CHANGE}(?=[,.;]|$)", ""),
        (rf"\b(?:is|are) {_CHANGE},? and (?=may|could|is|are|likely)", ""),
        (rf"\b{_CHANGE}(?:,? and|,| but) ", ""),
        (rf"\b(is|are|appears?|remains?|has|have) {_CHANGE}(?=[,.;]|$)", "\0"),
        (rf",? ?\b{_AGAINST}\b,?", ""),
        (r"^(?:there (?:is|has been) )?no (?:\w+ ){0,2}changes? (?:in|of) (?:the )?", "\0"),
        (r"\bno (?:new|interval development of) ", "no "),
        (rf"\b(?:{_TREND}|interval development of|redemonstration of|(?:once )?again)\b,? ?", ""),
        (r"\b(?:remains|persists)\b", "is"),
        (r"\bremain\b", "are"),
        (r"\b(?:redemonstrated|previously (?:seen|noted|described))\b", "seen"),
    )
)
# What is left of "stable heart size and mediastinal contours" says nothing.
_ONLY_ANATOMY = re.compile(
    r"(?:(?:the|and|of|heart|size|cardiac|cardio\W?mediastinal|mediastinal|mediastinum|hilar|lungs"
    r"|contours?|silhouettes?|appearance|chest|pulmonary|vascularity|vasculature)\b\W*)+",
    re.IGNORECASE,
)
_BROKEN = re.compile(r"\b(?:is|are|has|have|and|or|the|a|of|in|with)\W*$", re.IGNORECASE)


def compares(text: str) -> bool:
    """Whether a text speaks of an earlier study, or of a change since."""
    return bool(_COMPARES.search(text))


def without_comparisons(report: str) -> str:
    """The same findings, as they would be written with no earlier study at hand.

    >>> without_comparisons("Stable cardiomegaly. The left effusion has resolved. Clear lungs.")
    'Cardiomegaly. Clear lungs.'
    """
    if not compares(report):
        return report
    return " ".join(filter(None, map(_rewritten, split_sentences(report))))


@functools.lru_cache(maxsize=1 << 16)
def _rewritten(sentence: str) -> str:
    if not compares(sentence):
        return sentence
    stated, text = _stated(sentence), sentence
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    # A NUL stands where "is stable" stood: that says something of a finding, nothing of a heart.
    has_meaning = bool(stated) or "\0" not in text
    text = re.sub(r" +(?=[,.;])", "", " ".join(text.replace("\0", "").split())).lstrip(",; ")
    has_meaning = has_meaning and not _ONLY_ANATOMY.fullmatch(text)
    is_whole = has_meaning and re.search(r"\w", text) and not _BROKEN.search(text)
    if not is_whole or compares(text) or _stated(text) != stated:
        return " ".join(f"{label.capitalize()}." for label in stated if label in LABELS[:13])
    return text[0].upper() + text[1:]


def _stated(sentence: str) -> list[str]:
    states = zip(LABELS, report_states(sentence) or (), strict=False)
    return [label for label, state in states if state == POSITIVE and label != "no finding"]
