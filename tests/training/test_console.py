import importlib
import subprocess
import sys

import pytest

import agira_jax
from agira_jax.core.errors import UserError

pytestmark = pytest.mark.parametrize("command", ["agira", "gdmrg"])


def test_every_listed_verb_runs(command, capsys):
    console = importlib.import_module(f"{command}_jax.__main__")
    console.main([])
    listing = capsys.readouterr().out
    for verb in console.VERBS:
        assert f"\n  {verb} " in listing
        with pytest.raises(SystemExit, match="0"):
            console.main([verb, "--help"])
        assert f"{command}_jax.{verb}" in capsys.readouterr().out
    with pytest.raises(UserError, match="Did you mean train"):
        console.main(["trian"])


def test_the_version_needs_no_heavy_import(command):
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"{command}_jax", "--version"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert ended.stdout == f"{command} {agira_jax.__version__}\n"
    assert "numpy" not in ended.stderr
