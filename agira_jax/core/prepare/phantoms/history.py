"""What is true of a phantom patient: their build, and their findings from study to study."""

import dataclasses

import numpy as np

CARDIOMEGALY = "cardiomegaly"
EFFUSION, CONSOLIDATION, PNEUMOTHORAX = "pleural effusion", "consolidation", "pneumothorax"
FRACTURE = "fracture"  # of a vertebra, which only the lateral view shows
LUNG_FINDINGS = (EFFUSION, CONSOLIDATION, PNEUMOTHORAX)
SIDES = ("left", "right")
LABELS = (
    CARDIOMEGALY,
    *LUNG_FINDINGS,
    *(f"{side} {kind}" for kind in LUNG_FINDINGS for side in SIDES),
)

_HEART_PREVALENCE, _LUNG_PREVALENCE = 0.28, 0.2
_PERSISTENCE = 0.55


@dataclasses.dataclass(frozen=True)
class Build:
    """A patient's proportions, each 1 on average."""

    width: float
    height: float
    depth: float
    girth: float
    heart: float
    rib_spacing: float


@dataclasses.dataclass(frozen=True)
class Finding:
    """One abnormality.

    Attributes:
        kind: One of the five names above.
        side: The patient's "left" or "right"; "" for the heart.
        severity: From 0, the smallest that is drawn, to 1.
        zone: "upper" or "lower" for a consolidation, else "".
    """

    kind: str
    side: str
    severity: float
    zone: str = ""

    @property
    def name(self) -> str:
        """The label, such as "left pleural effusion"."""
        return f"{self.side} {self.kind}".strip()


def sample_build(rng: np.random.Generator) -> Build:
    """Draws the proportions that stay the same in every study of a patient."""
    spreads = (0.07, 0.06, 0.08, 0.35, 0.07, 0.07)
    return Build(*(1 + spread * rng.uniform(-1, 1) for spread in spreads))


def sample_findings(
    rng: np.random.Generator, prior: tuple[Finding, ...] | None
) -> tuple[Finding, ...]:
    """Draws a study's findings. Those of the prior tend to persist, at a steady prevalence."""
    earlier = {(finding.kind, finding.side): finding for finding in prior or ()}
    findings = []
    for kind, side in [(CARDIOMEGALY, ""), *((k, s) for k in LUNG_FINDINGS for s in SIDES)]:
        chance = _LUNG_PREVALENCE if side else _HEART_PREVALENCE
        before = earlier.get((kind, side))
        if prior is not None:
            chance = _PERSISTENCE if before else chance * (1 - _PERSISTENCE) / (1 - chance)
        if rng.random() >= chance:
            continue
        zone = ("upper", "lower")[rng.integers(2)] if kind == CONSOLIDATION else ""
        finding = Finding(kind, side, rng.random(), before.zone if before else zone)
        findings.append(before if before and rng.random() < 0.5 else finding)
    # Air has taken the place of the upper lobe on the side of a pneumothorax.
    collapsed = {finding.side for finding in findings if finding.kind == PNEUMOTHORAX}
    return tuple(
        dataclasses.replace(f, zone="lower") if f.zone and f.side in collapsed else f
        for f in findings
    )


def labels_of(findings: tuple[Finding, ...]) -> dict[str, int]:
    """Returns 1 or 0 for every label. A name without a side means either side."""
    present = {name for finding in findings for name in (finding.kind, finding.name)}
    return {label: int(label in present) for label in LABELS}
