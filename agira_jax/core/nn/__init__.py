"""Network layers that both systems use."""
