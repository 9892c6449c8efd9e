"""Encoders as ONNX models, which run without JAX. The converter is jax2onnx."""

import contextlib
import functools
import json
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.extend.core
import numpy as np

from agira_jax.core.errors import UserError

Rows = Mapping[str, tuple[tuple[int, ...], Any]]

# Each of these only wraps a function, which is under this parameter.
_WRAPPERS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def notes(**facts: Any) -> dict[str, bytes]:
    """The file that says, beside the models, what their inputs must be."""
    return {"onnx.json": json.dumps(facts, indent=2).encode()}


def image_steps(stored_size: int, equalise: bool, view: str, side: int) -> list[str]:
    """How `images` is made from a radiograph."""
    ranks = (
        "Replace each grey level by round(255 * its mid-rank), as a share of the pixels that are "
        "left when flat lines are taken off each edge."
    )
    return [
        "Read the radiograph upright, as 8-bit grey with bone bright.",
        f"If its short side exceeds {stored_size} pixels, shrink it to that (Pillow's bicubic).",
        *[ranks] * equalise,
        f"Resize {view} to {side} x {side} (Pillow's bicubic, on floats).",
        f"Divide by 255, and clip to [0, 1]: float32 [batch, {side}, {side}]. That is all.",
    ]


def to_onnx(function: Callable[..., Any], rows: Rows, outputs: Sequence[str]) -> bytes:
    """`function`, with the weights that it closes over inside, and a free batch size.

    `rows` names each argument, and gives the shape and type of one row of it.
    """
    try:
        from jax2onnx import to_onnx as convert
    except ImportError:
        raise UserError("--onnx needs the onnx extra: run pip install '.[onnx]'") from None

    # The converter replaces functions of JAX and Flax while it traces. So we trace first, and give
    # it nothing but primitives.
    traced = jax.make_jaxpr(function)(
        *(np.zeros((1, *shape), kind) for shape, kind in rows.values())
    )

    def one(*row: jax.Array) -> list[jax.Array]:
        results = _inlined(traced, [jax.lax.expand_dims(x, [0]) for x in row])
        return [jax.lax.squeeze(x, [0]) for x in results]

    arguments = [jax.ShapeDtypeStruct(("batch", *shape), kind) for shape, kind in rows.values()]
    names = {"input_names": list(rows), "output_names": list(outputs)}
    logging.disable(logging.ERROR)  # It reports each plug-in that this JAX does not suit.
    try:
        with warnings.catch_warnings(action="ignore"):
            return convert(jax.vmap(one), arguments, **names).SerializeToString()
    finally:
        logging.disable(logging.NOTSET)


def _inlined(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    """Evaluates a jaxpr without its wrappers, barriers and choices of platform."""
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, jax.extend.core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        name, params, inputs = (
            equation.primitive.name,
            equation.params,
            [*map(read, equation.invars)],
        )
        if name in _WRAPPERS:
            results = _inlined(params[_WRAPPERS[name]], inputs)
        elif name in ("optimization_barrier", "stop_gradient"):
            results = inputs
        elif name == "platform_index":
            results = [0]
        elif name == "cond" and params.get("branches_platforms"):
            results = _inlined(params["branches"][-1], inputs[1:])  # the default
        elif name == "empty":
            results = [np.zeros(params["shape"], params["dtype"])]
        elif name == "stack":
            axis = params["axis"]
            results = [jax.lax.concatenate([jax.lax.expand_dims(x, [axis]) for x in inputs], axis)]
        elif name == "reduce_window_max":
            results = [_max_pool(*inputs, **params)]
        else:
            # What depends on the weights alone, such as a resized position table, is done now.
            varies = any(isinstance(each, jax.core.Tracer) for each in inputs)
            with contextlib.nullcontext() if varies else jax.ensure_compile_time_eval():
                results = equation.primitive.bind(*inputs, **params)
            results = results if equation.primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _max_pool(x: Any, window_dimensions: Any, window_strides: Any, padding: Any, **_: Any) -> Any:
    """From gathered rows, since the converter takes the batch for an axis of its window."""
    windows = zip(x.shape, window_dimensions, window_strides, padding, strict=True)
    for axis, (length, size, stride, (before, after)) in enumerate(windows):
        if size > 1:
            starts = np.arange(-before, length + after - size + 1, stride, dtype=np.int32)
            rows = ((starts + offset).clip(0, length - 1) for offset in range(size))
            others = tuple(other for other in range(x.ndim) if other != axis)
            take = functools.partial(
                jax.lax.gather,
                x,
                dimension_numbers=jax.lax.GatherDimensionNumbers(others, (axis,), (axis,)),
                slice_sizes=(*x.shape[:axis], 1, *x.shape[axis + 1 :]),
                mode="promise_in_bounds",
            )
            x = functools.reduce(jax.lax.max, [take(each[:, None]) for each in rows])
    return x
