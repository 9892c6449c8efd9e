"""The cases of tools/benchmark."""
