"""Synthetic chest studies whose pictures, masks, boxes, labels and reports all agree."""

from agira_jax.core.data.phantoms.history import LABELS
from agira_jax.core.data.phantoms.patient import PhantomImage, generate_patient

__all__ = ["LABELS", "PhantomImage", "generate_patient"]
