"""The `view` command."""

from collections.abc import Sequence

from agira_jax.core.commands.parser import run_command
from agira_jax.core.commands.view import run_view


def main(argv: Sequence[str] | None = None) -> None:
    """Serves the page until it is interrupted."""
    run_view("gdmrg", argv)


if __name__ == "__main__":
    run_command(main)
