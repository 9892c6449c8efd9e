"""GDMRG's side of a training run, from its first weights to its export."""
