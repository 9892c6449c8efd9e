"""Confidence intervals that treat the patient, not the image, as the unit."""

from agira_jax.core.statistics.bootstrap import Bootstrap
from agira_jax.core.statistics.estimate import Estimate, interval

__all__ = ["Bootstrap", "Estimate", "interval"]
