"""Where files that can be made again are kept."""

import os
from pathlib import Path


def cache_directory() -> Path:
    """Returns `$AGIRA_CACHE`, or `agira-jax` in the user's cache directory. It may not exist."""
    if chosen := os.environ.get("AGIRA_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agira-jax"
