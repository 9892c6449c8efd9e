"""Commands as a user runs them: in a process of their own, with the compiler at full strength."""

import os
import subprocess
import sys


def train_agira(*flags, **environment):
    environment = {name: v for name, v in os.environ.items() if name != "XLA_FLAGS"} | environment
    command = [sys.executable, "-m", "agira_jax.train", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr
