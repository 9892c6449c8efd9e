"""Finds a pretrained model on disk or on the Hugging Face Hub."""

import dataclasses
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agira_jax.core.console import say
from agira_jax.core.errors import UserError

WEIGHT_FILES = ("model.safetensors", "flax_model.msgpack", "pytorch_model.bin")
_WEIGHT_SUFFIXES = (".safetensors", ".msgpack", ".bin", ".pth", ".pt", ".ckpt")
_VOCABULARIES = ("vocab.txt", "tokenizer.json")
_COMPANIONS = (
    *("config.json", "preprocessor_config.json"),
    *(*_VOCABULARIES, "tokenizer_config.json", "special_tokens_map.json"),
)
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?")
PROBE_SECONDS = 10.0


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """Where a model's files are. `config` is its config.json, or empty if it has none."""

    folder: Path
    weights: Path
    config: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Repository:
    """A model on the Hub, at a revision."""

    name: str
    revision: str | None

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> "Repository | None":
        """Reads `owner/name[@revision]`. Returns None for what looks like a mistyped path."""
        match = _HUB_NAME.fullmatch(text) if isinstance(text, str) else None
        if not match or match["repository"].endswith(_WEIGHT_SUFFIXES):
            return None
        return cls(match["repository"], match["revision"])

    def cached(self, file: str) -> Path | None:
        """Returns the copy of `file` that an earlier download left, if there is one."""
        import huggingface_hub

        try:
            found = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.revision)
        except ValueError as error:
            raise UserError(f"{self.name!r} is neither a path nor a Hub name: {error}") from None
        return Path(found) if isinstance(found, str) else None

    def download(self, file: str) -> Path | None:
        """Fetches `file`. Returns None if the repository has no such file."""
        import huggingface_hub
        from huggingface_hub import errors

        where = {"revision": self.revision, "endpoint": os.environ.get("HF_ENDPOINT")}
        try:
            # The library's own download retries for minutes, and the environment can make its
            # timeout endless, so one short request comes first. A mirror may fetch a large file
            # before it answers, and the small files have by then shown that it is there.
            url = huggingface_hub.hf_hub_url(self.name, file, **where)
            patience = 600 if file.endswith(_WEIGHT_SUFFIXES) else PROBE_SECONDS
            huggingface_hub.get_hf_file_metadata(url, timeout=patience)
            return Path(huggingface_hub.hf_hub_download(self.name, file, **where))
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            # Mirrors answer a bare 404 for an absent file, without the Hub's error code.
            unknown = errors.RepositoryNotFoundError | errors.RevisionNotFoundError
            if status == 404 and not isinstance(error, unknown):
                return None
            problem = (
                f"no such folder exists, and the Hub answered {status}. Check the name and the "
                "revision; a private or gated model needs `hf auth login`"
            )
        # The HTTP client, and so its exceptions, differ between releases of huggingface_hub.
        except Exception as error:
            problem = f"the download failed ({str(error)[:200] or type(error).__name__})"
        raise UserError(
            f"Cannot get {self.name}: {problem}. To work without a network, run `hf download "
            f"{self.name} --local-dir FOLDER` on a connected machine, copy that folder here, and "
            "give the local folder in place of the name."
        )


def shareable_name(name_or_path: str) -> str:
    """Returns a Hub name whole, and of a local path, which is private, only the last name."""
    path = os.path.expanduser(name_or_path)  # noqa: PTH111
    if not path or (Repository.parse(path) and not Path(path).exists()):
        return name_or_path
    return Path(os.path.abspath(path)).name  # noqa: PTH100


def locate(name_or_path: str | os.PathLike[str]) -> Pretrained:
    """Finds a weights file, a model folder, or `owner/name[@revision]` on the Hub.

    A cached copy is used without touching the network.
    """
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return _described(path)
    if path.is_dir():
        return _described(_weights_in(path))
    repository = Repository.parse(name_or_path)
    if repository is None:
        raise UserError(
            f"{str(name_or_path)!r} does not exist. Give a weights file, a model folder, or a "
            "Hugging Face name such as google-bert/bert-base-uncased."
        )
    for file in WEIGHT_FILES:
        if (weights := repository.cached(file)) and _is_whole(model := _described(weights)):
            return model
    say(f"Downloading {repository.name}")
    # The weights come last, so that their presence in the cache implies the rest.
    for file in _COMPANIONS:
        repository.download(file)
    for file in WEIGHT_FILES:
        if weights := repository.download(file):
            return _described(weights)
    raise UserError(
        f"{repository.name} is not a folder, and the Hub has none of {', '.join(WEIGHT_FILES)} "
        "under that name. Check the name, or download the weights file and give its path."
    )


def _is_whole(model: Pretrained) -> bool:
    # Another program may have cached a text model without its tokenizer.
    return "vocab_size" not in model.config or _any_exists(model.folder, _VOCABULARIES)


def _any_exists(folder: Path, names: Sequence[str]) -> bool:
    return any((folder / name).is_file() for name in names)


def _weights_in(folder: Path) -> Path:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return folder / name
    found = sorted(path for path in folder.iterdir() if path.suffix in _WEIGHT_SUFFIXES)
    if len(found) == 1:
        return found[0]
    if not found:
        raise UserError(f"{folder} holds no weights file, such as {' or '.join(WEIGHT_FILES)}.")
    names = ", ".join(path.name for path in found)
    raise UserError(f"{folder} holds several weights files ({names}). Give the path of one.")


def _described(weights: Path) -> Pretrained:
    file = weights.parent / "config.json"
    try:
        config = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise UserError(f"{file} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(config, dict):
        raise UserError(f"{file} is not a model's configuration. Download it again.")
    return Pretrained(weights.parent, weights, config)
