"""One model's embeddings of one data set, each computed once."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Float

from agira_jax import __version__
from agira_jax.core.cache import cache_directory
from agira_jax.core.dataset.folder import REGIONS, Dataset
from agira_jax.data.crops import jitter_boxes
from agira_jax.embeddings import ImageEncoding, TextEncoding
from agira_jax.evaluation.row_cache import RowCache
from agira_jax.findings import Phrases
from agira_jax.inference import Model
from agira_jax.prompts import Prompts

Encoding = TypeVar("Encoding", ImageEncoding, TextEncoding)


class Encoder:
    """Embeds rows of the manifest, through a cache that all commands share."""

    def __init__(self, model: Model, dataset: Dataset, cache: bool = True) -> None:
        self.model, self.dataset = model, dataset
        identity = f"{__version__} {model.fingerprint} {dataset.fingerprint}"
        folder = cache_directory() / "embeddings" / hashlib.sha256(identity.encode()).hexdigest()
        self._folder = folder if cache and model.fingerprint else None
        self._caches: dict[str, RowCache] = {}

    def images(self, rows: np.ndarray, crops: str = "model") -> ImageEncoding:
        """A model that does not score regions gets zeros for them, at no cost."""
        whole = self._cache("images").get(
            rows, lambda batch: self.model.embed_images(self._pixels(batch))
        )
        if self.model.anatomy_weight:
            return ImageEncoding(whole, self.regions(rows, crops))
        return ImageEncoding(whole, np.zeros((len(rows), len(REGIONS), whole.shape[1]), np.float32))

    def regions(
        self, rows: np.ndarray, crops: str = "model", jitter: float = 0.0, seed: int = 0
    ) -> Float[np.ndarray, "cases regions width"]:
        """The model's own crops, its priors, or the masks' crops where there are any."""
        model, tight = self.model, self.dataset.region_boxes
        if (crops == "masks" and np.isnan(tight[rows]).all()) or (
            crops == "priors" and model.settings["model"]["crops"] == "priors"
        ):
            crops = "model"

        def encode(batch: np.ndarray) -> np.ndarray:
            boxes = model.crop_boxes(
                self._shapes(batch), tight[batch] if crops == "masks" else None
            )
            if crops != "priors":
                lacking = np.isnan(tight[batch]) | (crops == "model")
                boxes = np.where(lacking, model.find_boxes(self._pixels(batch)), boxes)
            if jitter:
                draws = [np.random.default_rng([seed, row]).uniform(-1, 1, (3, 3)) for row in batch]
                boxes = jitter_boxes(boxes, np.array(draws, np.float32), jitter)
            return self.model.encode_regions(self._pixels(batch), boxes)

        # An audit adds masks of its own to the data set's.
        kinds = {"model": "crops", "priors": "prior crops", "masks": f"mask crops {_digest(tight)}"}
        kind = kinds[crops]
        return self._cache(f"{kind} jittered {jitter} {seed}" if jitter else kind).get(rows, encode)

    def attention(self, rows: np.ndarray) -> Float[np.ndarray, "cases grid grid"]:
        """Ask for this first: the same pass yields the rows' embeddings."""

        def encode(batch: np.ndarray) -> np.ndarray:
            encoding = self.model.encode_images(self._pixels(batch), detail=True)
            self._cache("images").put(batch, encoding.whole)
            self._cache("crops").put(batch, encoding.regions)
            return np.asarray(encoding.attention)

        return self._cache("attention").get(rows, encode)

    def phrase_logits(
        self, rows: np.ndarray, phrases: Phrases
    ) -> Float[np.ndarray, "cases findings"]:
        """Ask for this first too."""

        def encode(batch: np.ndarray) -> np.ndarray:
            encoding = self.model.encode_images(self._pixels(batch), patches=True)
            self._cache("images").put(batch, encoding.whole)
            self._cache("crops").put(batch, encoding.regions)
            assert encoding.patches is not None
            return phrases.logits(encoding.patches)

        return self._cache(f"phrases {_digest(phrases.directions, phrases.regions)}").get(
            rows, encode
        )

    def heatmaps(
        self, rows: np.ndarray, prompts: Sequence[Prompts]
    ) -> Float[np.ndarray, "cases findings grid grid"]:
        cache = self._cache(f"maps {_digest(np.array(repr(prompts)))}")
        return cache.get(rows, lambda batch: self.model.heatmaps(self._pixels(batch), prompts))

    def views(self, rows: np.ndarray) -> Float[np.ndarray, "cases 4"]:
        """The part of each image that its attention map covers."""
        return self.model.view_boxes(self._shapes(rows))

    def reports(self, rows: np.ndarray) -> TextEncoding:
        def encode(batch: np.ndarray) -> np.ndarray:
            texts = self.model.encode_texts(self.dataset.manifest["report"].iloc[batch].tolist())
            return np.concatenate([texts.whole[:, None], texts.regions], 1)

        stacked = self._cache("reports").get(rows, encode)
        return TextEncoding(stacked[:, 0], stacked[:, 1:])

    def _cache(self, kind: str) -> RowCache:
        folder = self._folder and self._folder / kind.replace(" ", "_")
        return self._caches.setdefault(kind, RowCache(folder, f"Embedding {kind}"))

    def _pixels(self, rows: np.ndarray) -> list[np.ndarray]:
        return [self.dataset.pixels(row) for row in rows]

    def _shapes(self, rows: np.ndarray) -> np.ndarray:
        return self.dataset.manifest.loc[rows, ["height", "width"]].to_numpy()


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]


def take(encoding: Encoding, index: np.ndarray | slice) -> Encoding:
    """Some rows of an encoding."""
    return type(encoding)(encoding.whole[index], encoding.regions[index])


def model_names(models: Sequence[Model]) -> list[str]:
    """A different short name for each model: its folder's, or its run folder's."""
    names: list[str] = []
    for model in models:
        folder = model.folder.resolve() if model.folder else None
        name = (folder.parent if folder.name == "export" else folder).name if folder else "model"
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names
