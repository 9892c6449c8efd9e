"""Trains the segmenter that comes with the package, from nothing.

    tools/run python -m tools.build_segmenter --data=DATA --out=runs/segmenter

DATA holds `wingspan/masks.csv`, `nih_384/` and `nih_expert/labels.csv`. A first network learns from
Wingspan's masks and outlines the NIH images. The second goes on from it, with both.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from agira_jax.prepare import main as prepare
from agira_jax.train_segmenter import main as train


def wingspan_table(data: Path) -> pd.DataFrame:
    """Every sixth image is held out for testing, and every twelfth for validation."""
    table = pd.read_csv(data / "wingspan" / "masks.csv")
    return table.assign(
        split=np.select([table.index % 6 == 0, table.index % 12 == 3], ["test", "val"], "train")
    )


def nih_table(data: Path) -> pd.DataFrame:
    """The NIH images, split by patient. Whoever is also in `nih_expert` is held out."""
    entries = pd.read_csv(data / "nih_384" / "Data_Entry_2017_v2020.csv")
    patients = entries["Patient ID"]
    read_by_experts = patients.isin(pd.read_csv(data / "nih_expert" / "labels.csv")["patient"])
    splits = [read_by_experts | (patients % 10 == 0), patients % 16 == 2]
    files = {path.stem: path for path in (data / "nih_384" / "images").resolve().iterdir()}
    return pd.DataFrame(
        {
            "image": [files[Path(name).stem] for name in entries["Image Index"]],
            "patient": patients,
            "view": entries["View Position"],
            "split": np.select(splits, ["test", "val"], "train"),
        }
    )


def main() -> None:
    """Runs both stages. The same command resumes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    flags = parser.parse_args()
    out = flags.out
    out.mkdir(parents=True, exist_ok=True)
    wingspan, nih, first = f"{out}/wingspan", f"{out}/nih", f"{out}/first/export"

    wingspan_table(flags.data).to_csv(out / "wingspan.csv", index=False)
    folders = [f"--{kind}={flags.data}/wingspan" for kind in ("images", "masks")]
    prepare(["table", f"{out}/wingspan.csv", f"--out={wingspan}", "--no-check", *folders])
    settings = ["--config.init_from=", "--config.train.steps=1200"]
    train(["--data", wingspan, f"--workdir={out}/first", *settings])
    nih_table(flags.data).to_csv(out / "nih.csv", index=False)
    prepare(["table", f"{out}/nih.csv", f"--out={nih}", "--segment", f"--segmenter={first}"])
    settings = [
        f"--config.init_from={first}",
        "--config.seed=1",
        "--config.train.steps=2400",
        "--config.train.learning_rate=3e-3",
        "--config.data.unusual_share=0.24",
    ]
    train(["--data", wingspan, nih, f"--workdir={out}/second", *settings])


if __name__ == "__main__":
    main()
