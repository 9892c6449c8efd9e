"""MRM's, and Hugging Face's ViT, ViT-MAE and DINOv2 checkpoints, as our modules' parameters."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from agira_jax.core.backbones.image import Checkpoint, Loaded, reader
from agira_jax.core.backbones.vit import VitShape
from agira_jax.core.errors import UserError
from agira_jax.core.weights.companions import read_config, read_preprocessor
from agira_jax.core.weights.mapping import Tensors, Tree

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Where a kind of checkpoint keeps each part."""

    cls: str
    positions: str
    patches: str
    blocks: str
    norm: str
    decoder: str
    decoder_blocks: str
    expand: str
    block: Callable[[Tensors, str, int, int], Tree]


@reader
def read_vit(checkpoint: Checkpoint) -> Loaded | None:
    """Knows a ViT by its first block. The pixel decoder comes too, if the checkpoint has one."""
    names, found = list(checkpoint.tensors), checkpoint.files
    hugging_face = any("encoder.layer.0.layernorm_before" in name for name in names)
    if not hugging_face and not any(name.startswith("blocks.0.attn.") for name in names):
        return None
    # A bare encoder has no prefix, and transformers 5 has its own name for the decoder's layers.
    prefix = "vit." * any(name.startswith("encoder.layer.") for name in names)
    renamed = (name.replace("decoder_encoder.layer", "decoder_layers") for name in names)
    tensors = Tensors(
        {
            prefix + new: checkpoint.tensors.pop(old)
            for new, old in zip(renamed, names, strict=True)
        },
        checkpoint.name,
    )
    if hugging_face:
        stated = _IMAGENET | read_preprocessor(found.folder) | dict(found.config)
        shape = _hugging_face_shape(tensors, _HUGGING_FACE, stated)
        params = _take(tensors, _HUGGING_FACE, shape)
        tensors.ignore(r"classifier\..*", r"vit\.pooler\..*")
    else:
        shape, params = take_mrm(tensors)
        tensors.ignore(r"bert_mlp\..*", r"bert_encoder\..*")  # MRM's own report decoder
    tensors.finish()
    return Loaded(shape, {"params": params["image"]}, params.get("decoder"))


@reader
def read_dinov2(checkpoint: Checkpoint) -> Loaded | None:
    """Knows DINOv2, and chest models such as RAD-DINO, by its LayerScale."""
    if not any("encoder.layer.0.layer_scale1" in name for name in checkpoint.tensors):
        return None
    own = {re.sub(r"^dinov2\w*\.", "", name): x for name, x in checkpoint.tensors.items()}
    tensors, preprocessor = (
        Tensors(own, checkpoint.name),
        read_preprocessor(checkpoint.files.folder),
    )
    if checkpoint.files.config.get("use_swiglu_ffn"):
        raise UserError(f"{checkpoint.name} has SwiGLU blocks. Give a DINOv2 up to the large one.")
    shape = _hugging_face_shape(
        tensors, _DINOV2, _IMAGENET | preprocessor | checkpoint.files.config
    )
    spare = "embeddings.register_tokens"
    registers = tensors.shape(spare, 3)[1] if spare in tensors else 0
    shape = dataclasses.replace(
        shape,
        registers=registers,
        resampling="antialiased" if registers else "torch",
        side=_stated_side(preprocessor),
    )
    params = _take(tensors, _DINOV2, shape)["image"]
    if registers:
        params["registers"] = tensors.take(spare, 1, registers, shape.width)[0]
    tensors.ignore(r"classifier\..*", r"embeddings\.mask_token")
    tensors.finish()
    return Loaded(shape, {"params": params})


def take_mrm(tensors: Tensors) -> tuple[VitShape, Tree]:
    """Takes the tensors of MRM's layout. Its file states no head counts: these are its code's."""
    shape = _measure(tensors, _MRM)
    if not shape.decoder_layers:
        raise UserError(
            f"{tensors.source} has no tensor 'decoder_pred.weight', so it is not MRM, and it "
            "states no head counts. Give a plain ViT in Hugging Face's layout."
        )
    if shape.target_patch != 2 * shape.patch:
        raise UserError(
            f"tensor 'decoder_pred.weight' in {tensors.source} does not predict patches of twice "
            "the size, as MRM's does. Give a plain MAE in Hugging Face's layout."
        )
    shape = dataclasses.replace(
        shape, heads=max(1, shape.width // 64), decoder_heads=max(1, shape.decoder_width // 128)
    )
    return shape, _take(tensors, _MRM, shape)


def _stated_side(preprocessor: Mapping[str, Any]) -> int:
    """DINOv2's position table is for 518 pixels, whatever size it is then given."""
    cropped = preprocessor.get("do_center_crop", True) and preprocessor.get("crop_size")
    size = cropped or preprocessor.get("size") or 0
    return size if isinstance(size, int) else min(filter(None, size.values()))


def _hugging_face_shape(tensors: Tensors, layout: _Layout, stated: Mapping[str, Any]) -> VitShape:
    if "num_attention_heads" not in stated:
        raise UserError(f"{tensors.source} needs its config.json beside it, for the head counts.")
    usual = {"layer_norm_eps": 1e-6} if layout is _DINOV2 else {}
    config = read_config("vit_mae", {**usual, **stated}, tensors.source)
    return dataclasses.replace(
        _measure(tensors, layout),
        heads=config.num_attention_heads,
        decoder_heads=config.decoder_num_attention_heads,
        epsilon=config.layer_norm_eps,
        mean=tuple(config.image_mean),
        std=tuple(config.image_std),
        standardise_target=config.norm_pix_loss,
    )


def _measure(tensors: Tensors, layout: _Layout) -> VitShape:
    width, _, patch, _ = tensors.shape(f"{layout.patches}.weight", 4)
    shape = VitShape(
        patch=patch,
        grid=math.isqrt(tensors.shape(layout.positions, 3)[1] - 1),
        width=width,
        layers=tensors.count(layout.blocks + r"\.(\d+)\."),
        hidden=tensors.shape(f"{layout.blocks}.0.{layout.expand}.weight", 2)[0],
        decoder_layers=tensors.count(layout.decoder_blocks + r"\.(\d+)\."),
    )
    if not shape.decoder_layers:
        return shape
    values, decoder_width = tensors.shape(f"{layout.decoder}decoder_pred.weight", 2)
    return dataclasses.replace(
        shape,
        decoder_width=decoder_width,
        decoder_hidden=tensors.shape(f"{layout.decoder_blocks}.0.{layout.expand}.weight", 2)[0],
        target_patch=math.isqrt(values // 3),
    )


def _take(tensors: Tensors, layout: _Layout, shape: VitShape) -> Tree:
    width, narrow, tokens = shape.width, shape.decoder_width, 1 + shape.grid**2
    convolution = tensors.take(f"{layout.patches}.weight", width, 3, shape.patch, shape.patch)
    encoder = {
        "cls": tensors.take(layout.cls, 1, 1, width)[0, 0],
        "positions": tensors.take(layout.positions, 1, tokens, width)[0],
        "patches": {
            "kernel": convolution.transpose(2, 3, 1, 0).reshape(-1, width),
            "bias": tensors.take(f"{layout.patches}.bias", width),
        },
        "norm": tensors.norm(layout.norm, width),
    }
    for number in range(shape.layers):
        name = f"{layout.blocks}.{number}."
        encoder[f"blocks_{number}"] = layout.block(tensors, name, width, shape.hidden)
    if not shape.decoder_layers:
        return {"image": encoder}
    prefix = layout.decoder
    decoder = {
        "mask_token": tensors.take(f"{prefix}mask_token", 1, 1, narrow)[0, 0],
        "positions": tensors.take(f"{prefix}decoder_pos_embed", 1, tokens, narrow)[0],
        "embed": tensors.dense(f"{prefix}decoder_embed", width, narrow),
        "norm": tensors.norm(f"{prefix}decoder_norm", narrow),
        "predict": tensors.dense(f"{prefix}decoder_pred", narrow, 3 * shape.target_patch**2),
    }
    for number in range(shape.decoder_layers):
        name = f"{layout.decoder_blocks}.{number}."
        decoder[f"blocks_{number}"] = layout.block(tensors, name, narrow, shape.decoder_hidden)
    return {"image": encoder, "decoder": decoder}


def _mrm_block(tensors: Tensors, name: str, width: int, hidden: int) -> Tree:
    fused = tensors.dense(f"{name}attn.qkv", width, 3 * width)
    attention = {
        part: {key: np.split(value, 3, -1)[third].copy() for key, value in fused.items()}
        for third, part in enumerate(("query", "key", "value"))
    }
    return {
        "attention_norm": tensors.norm(f"{name}norm1", width),
        "attention": attention | {"output": tensors.dense(f"{name}attn.proj", width, width)},
        "feedforward_norm": tensors.norm(f"{name}norm2", width),
        "expand": tensors.dense(f"{name}mlp.fc1", width, hidden),
        "contract": tensors.dense(f"{name}mlp.fc2", hidden, width),
    }


def _hugging_face_block(tensors: Tensors, name: str, width: int, hidden: int) -> Tree:
    return {
        "attention_norm": tensors.norm(f"{name}layernorm_before", width),
        "attention": _hugging_face_attention(tensors, name, width),
        "feedforward_norm": tensors.norm(f"{name}layernorm_after", width),
        "expand": tensors.dense(f"{name}intermediate.dense", width, hidden),
        "contract": tensors.dense(f"{name}output.dense", hidden, width),
    }


def _dinov2_block(tensors: Tensors, name: str, width: int, hidden: int) -> Tree:
    def scaled(dense: Tree, number: int) -> Tree:
        """LayerScale multiplies a linear layer's outputs, so it folds into that layer."""
        scale = tensors.take(f"{name}layer_scale{number}.lambda1", width)
        return {key: value * scale for key, value in dense.items()}

    attention = _hugging_face_attention(tensors, name, width)
    return {
        "attention_norm": tensors.norm(f"{name}norm1", width),
        "attention": attention | {"output": scaled(attention["output"], 1)},
        "feedforward_norm": tensors.norm(f"{name}norm2", width),
        "expand": tensors.dense(f"{name}mlp.fc1", width, hidden),
        "contract": scaled(tensors.dense(f"{name}mlp.fc2", hidden, width), 2),
    }


def _hugging_face_attention(tensors: Tensors, name: str, width: int) -> Tree:
    attention = {
        part: tensors.dense(f"{name}attention.attention.{part}", width, width)
        for part in ("query", "key", "value")
    }
    return attention | {"output": tensors.dense(f"{name}attention.output.dense", width, width)}


_MRM = _Layout(
    cls="cls_token",
    positions="pos_embed",
    patches="patch_embed.proj",
    blocks="blocks",
    norm="norm",
    decoder="",
    decoder_blocks="decoder_blocks",
    expand="mlp.fc1",
    block=_mrm_block,
)
_HUGGING_FACE = _Layout(
    cls="vit.embeddings.cls_token",
    positions="vit.embeddings.position_embeddings",
    patches="vit.embeddings.patch_embeddings.projection",
    blocks="vit.encoder.layer",
    norm="vit.layernorm",
    decoder="decoder.",
    decoder_blocks="decoder.decoder_layers",
    expand="intermediate.dense",
    block=_hugging_face_block,
)
_DINOV2 = dataclasses.replace(
    _HUGGING_FACE,
    cls="embeddings.cls_token",
    positions="embeddings.position_embeddings",
    patches="embeddings.patch_embeddings.projection",
    blocks="encoder.layer",
    norm="layernorm",
    expand="mlp.fc1",
    block=_dinov2_block,
)
