"""The `experiment` command."""

from collections.abc import Sequence

from agira_jax.core.commands.experiment import run_experiment
from agira_jax.core.commands.parser import run_command


def main(argv: Sequence[str] | None = None) -> None:
    """Trains and scores each variant with each seed. The same command resumes."""
    run_experiment("agira", argv)


if __name__ == "__main__":
    run_command(main)
