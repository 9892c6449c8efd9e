"""Reports that say what a phantom shows, in varied words and order."""

from collections.abc import Sequence

import numpy as np

from agira_jax.core.prepare.phantoms.history import (
    CARDIOMEGALY,
    CONSOLIDATION,
    EFFUSION,
    FRACTURE,
    LUNG_FINDINGS,
    PNEUMOTHORAX,
    SIDES,
    Finding,
)

_PRESENT = {
    CARDIOMEGALY: (
        "there is {grade} cardiomegaly",
        "{grade} cardiomegaly is present",
        "the heart is enlarged",
        "the cardiac silhouette is enlarged",
        "cardiomegaly is seen",
    ),
    EFFUSION: (
        "there is a {side} pleural effusion",
        "a {size} {side} pleural effusion is present",
        "{size} {side} pleural effusion",
        "a {side} pleural effusion is seen",
    ),
    CONSOLIDATION: (
        "there is {side} consolidation",
        "{side} {zone} lobe consolidation is present",
        "there is consolidation in the {side} lung",
        "{side} consolidation is seen in the {zone} lobe",
    ),
    PNEUMOTHORAX: (
        "there is a {side} pneumothorax",
        "a {size} {side} pneumothorax is present",
        "{side} apical pneumothorax",
        "a {side} pneumothorax is seen",
    ),
    FRACTURE: ("there is a vertebral fracture", "a vertebral fracture is seen"),
}
_SYMPTOMS = {CONSOLIDATION: "fever", EFFUSION: "dyspnea", PNEUMOTHORAX: "chest pain"}
_ABSENT = ("no {}", "there is no {}", "no evidence of {}", "no {} is seen")
_NORMAL_HEART = (
    "the heart is normal in size",
    "heart size is normal",
    "the cardiac silhouette is normal",
    "no cardiomegaly",
    "there is no cardiomegaly",
)
_CLEAR_LUNG = ("the {} lung is clear", "the {} lung is normal")
_CLEAR_LUNGS = ("the lungs are clear", "both lungs are clear", "the lungs are normal")
_INCIDENTAL = ("the bones are intact", "the trachea is midline")
_NORMAL_STUDY = ("no acute findings", "normal chest", "no acute abnormality")


def write_report(
    rng: np.random.Generator,
    findings: tuple[Finding, ...],
    prior: tuple[Finding, ...] | None,
    always_compare: bool = False,
) -> tuple[str, str]:
    """Returns the findings section and the impression. Each names every finding."""
    share = 1.0 if always_compare else 0.3
    statements = [_statement(rng, finding, prior, share) for finding in findings]
    names = {finding.name for finding in findings}
    if CARDIOMEGALY not in names:
        statements.append(_sentence(_pick(rng, _NORMAL_HEART)))
    statements += map(_sentence, _normal_lungs(rng, findings))
    gone = [finding for finding in prior or () if finding.side and finding.name not in names]
    if gone and rng.random() < share:
        named = gone if always_compare else gone[:1]
        statements += [_sentence(f"the {finding.name} has resolved") for finding in named]
    if rng.random() < 0.15 and FRACTURE not in names:
        statements.append(_sentence(_pick(rng, _INCIDENTAL)))
    summary = [finding.name for finding in findings] or [_pick(rng, _NORMAL_STUDY)]
    return _shuffled(rng, statements), _shuffled(rng, [_sentence(name) for name in summary])


def write_indication(rng: np.random.Generator, findings: tuple[Finding, ...]) -> str:
    """Why the study was asked for. Half the time it hints at a finding."""
    hints = [_SYMPTOMS[finding.kind] for finding in findings if finding.kind in _SYMPTOMS]
    choices = hints if hints and rng.random() < 0.5 else [*_SYMPTOMS.values(), "cough", "screening"]
    return _sentence(_pick(rng, choices))


def _statement(
    rng: np.random.Generator, finding: Finding, prior: tuple[Finding, ...] | None, share: float
) -> str:
    is_severe = finding.severity > 0.5
    text = _pick(rng, _PRESENT[finding.kind]).format(
        side=finding.side,
        zone=finding.zone,
        size="large" if is_severe else "moderate",
        grade="severe" if is_severe else "moderate",
    )
    if prior is None or finding.kind == FRACTURE or rng.random() > share:
        return _sentence(text)
    before = next((earlier for earlier in prior if earlier.name == finding.name), None)
    if before is None:
        change = "new"
    elif abs(finding.severity - before.severity) < 0.2:
        change = "unchanged"
    else:
        change = "worse" if finding.severity > before.severity else "improved"
    if rng.random() < 0.3 and share < 1:
        return f"{_sentence(text)} This is {change}."
    return _sentence(f"{text}, {change} from prior")


def _normal_lungs(rng: np.random.Generator, findings: tuple[Finding, ...]) -> list[str]:
    """Some true statements of what the lungs do not show."""
    clear = [side for side in SIDES if all(finding.side != side for finding in findings)]
    statements = []
    if len(clear) == 2:
        statements.append(_pick(rng, _CLEAR_LUNGS))
    elif clear and rng.random() < 0.6:
        statements.append(_pick(rng, _CLEAR_LUNG).format(clear[0]))
    denied = []
    for kind in LUNG_FINDINGS:
        free = [s for s in SIDES if all((f.kind, f.side) != (kind, s) for f in findings)]
        if free and rng.random() < 0.4:
            names_side = len(free) == 1 or rng.random() < 0.3
            denied.append(f"{_pick(rng, free)} {kind}" if names_side else kind)
    if len(denied) > 1 and set(denied) <= set(LUNG_FINDINGS) and rng.random() < 0.5:
        denied = [f"{', '.join(denied[:-1])} or {denied[-1]}"]
    return statements + [_pick(rng, _ABSENT).format(name) for name in denied]


def _pick(rng: np.random.Generator, choices: Sequence[str]) -> str:
    return choices[int(rng.integers(len(choices)))]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _shuffled(rng: np.random.Generator, sentences: Sequence[str]) -> str:
    return " ".join(sentences[index] for index in rng.permutation(len(sentences)))
