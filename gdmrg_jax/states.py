"""Where things stand in the row of 18 states that prompts the decoder."""

from gdmrg_jax.labeler import CHEXPERT_LABELS, LABELS

CORE = len(CHEXPERT_LABELS)  # these come first
NO_FINDING = LABELS.index("no finding")
DISEASES = LABELS.index("support devices")  # the labels before it rule out "no finding"
PROMPT_LENGTH = 1 + len(LABELS)  # the start token and one state a label
