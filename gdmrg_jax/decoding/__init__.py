"""From the outputs of the networks to findings and readable reports."""
