"""The three text columns of the manifest."""

import pandas as pd

from agira_jax.core.data.reports import parse_report
from agira_jax.core.data.sentences import join_blocks


def with_sections(rows: pd.DataFrame) -> pd.DataFrame:
    """Fills in `findings` and `impression`, and makes `report` the text that AGIRA reads.

    Sections that a source gives outrank those parsed from its report.
    """
    texts = list(
        zip(*(rows[c].tolist() for c in ("report", "findings", "impression")), strict=True)
    )
    parsed = {text: _sections(*text) for text in set(texts)}
    report, findings, impression = zip(*map(parsed.__getitem__, texts), strict=True)
    return rows.assign(report=list(report), findings=list(findings), impression=list(impression))


def _sections(report: str, findings: str, impression: str) -> tuple[str, str, str]:
    findings, impression = " ".join(findings.split()), " ".join(impression.split())
    if report and not (findings and impression):
        parsed = parse_report(report)
        impression = impression or parsed.impression
        # Where findings have no header, they are all that stands before the impression.
        findings = findings or parsed.findings or parsed.body.removesuffix(impression).strip()
    return join_blocks([text for text in (findings, impression) if text]), findings, impression
