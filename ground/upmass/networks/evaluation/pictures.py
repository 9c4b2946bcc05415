"""Describes and draws how two networks' predictions for one sample differ."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from upmass.networks import boxes, metrics
from upmass.networks.evaluation.data import EvaluationSample
from upmass.networks.evaluation.labels import UNLABELLED
from upmass.networks.evaluation.report import Disagreement
from upmass.networks.evaluation.scoring import scaled_to
from upmass.networks.graph import Array
from upmass.networks.predictions import Prediction

_SIDE = 384
_BOTH, _ONLY, _LABELLED = "#22c55e", "#ff3b3b", "#38bdf8"
# Class 0 is mostly the background, so it is dark. The last colour is for pixels that have no label.
_COLOURS = "1e293b facc15 38bdf8 22c55e f472b6 f97316 a78bfa 2dd4bf b45309 2563eb 94a3b8"
_CLASSES = np.frombuffer(bytes.fromhex(_COLOURS), np.uint8).reshape(-1, 3)


def disagreement(
    kind: str, names: list[str], sample: EvaluationSample, flown: Prediction, original: Prediction
) -> Disagreement:
    scene = None if sample.pixels is None else _stretched(sample.pixels, sample.pixels)
    views: dict[str, Image.Image | None] = {"input": scene}
    pairs = list(zip(flown.decisions, original.decisions, strict=True))
    # The label and the class names apply to the first output only.
    at = next((at for at, pair in enumerate(pairs) if not np.array_equal(*pair)), 0)
    label, names = (None, []) if at else (sample.label, names)
    if kind == "classify":
        ours, theirs = (_named(x, names) for x in pairs[at])
        summary = f"{ours}, where the original says {theirs}"
        summary += "" if label is None else f"; the label is {_named(label, names)}"
    elif kind == "segment":
        summary, views = (
            f"{np.mean(np.not_equal(*pairs[at])):.1%} of the pixels differ",
            views | _masks(*pairs[at], label),
        )
    elif kind == "detect":
        wanted, kept, added = map(int, metrics.box_counts(*pairs[0]))
        summary = f"{kept} of {wanted} boxes kept, and {added} added"
        views = _boxes(scene, *pairs[0], label, names) if scene else {}
    else:
        summary = f"{metrics.decibels(np.array(metrics.noise_of(flown, original))).min():.1f} dB"
        views |= _maps(flown.values[0], original.values[0])
    pictures = [(caption, _data_url(view)) for caption, view in views.items() if view]
    return Disagreement(sample=sample.name, summary=summary, pictures=pictures)


def _named(numbers: Array, names: list[str]) -> str:
    return ", ".join(names[each] if each < len(names) else str(each) for each in numbers.ravel()[:8])


def _stretched(pixels: Array, like: Array) -> Image.Image:
    """Show the first three bands, or the first alone. Data that is not uint8 is scaled to `like`'s range."""
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)
    if shown.dtype != np.uint8:
        low, high = np.percentile(np.nan_to_num(like[..., :3]), [0.5, 99.5])
        shown = np.nan_to_num((shown - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(shown))


def _masks(flown: Array, original: Array, label: Array | None) -> dict[str, Image.Image]:
    flown, original = (scaled_to(x, (1, 1)) for x in (flown, original))
    if flown.ndim > 2:
        return {}
    masks = {"original": original, "flies": flown} | ({} if label is None else {"label": label})
    colours = {
        key: _CLASSES[np.where(x == UNLABELLED, -1, x % (len(_CLASSES) - 1))] for key, x in masks.items()
    }
    colours["difference"] = np.where(
        (flown != original)[..., None], np.array([255, 59, 59], np.uint8), _CLASSES[0]
    )
    return {key: Image.fromarray(x) for key, x in colours.items()}


def _boxes(
    scene: Image.Image, flown: Array, original: Array, label: Array | None, names: list[str]
) -> dict[str, Image.Image | None]:
    def drawn(rows: Array, colours: list[str], with_scores: bool = True) -> Image.Image:
        view = _resized(scene)
        pen, zoom = ImageDraw.Draw(view), view.width / scene.width
        for row, colour in zip(rows, colours, strict=True):
            left, top, right, bottom = row[:4] * zoom
            pen.rectangle([left - 2, top - 2, max(left, right) + 2, max(top, bottom) + 2], None, colour, 2)
            text = f"{_named(row[5:].astype(int), names)} " * (len(names) > 1) + f"{row[4]:.2f}" * with_scores
            place = (
                min(left, view.width - pen.textlength(text, font_size=15)),
                top - 20 if top > 20 else bottom + 3,
            )
            pen.text(place, text, "white", font_size=15, stroke_width=2, stroke_fill="black")
        return view

    def marked(rows: Array, others: Array) -> Image.Image:
        return drawn(rows, [_BOTH if hit else _ONLY for hit in boxes.hits(rows, others)])

    return {
        "original (red: lost)": marked(original, flown),
        "flies (red: added)": marked(flown, original),
        "label": None if label is None else drawn(label, [_LABELLED] * len(label), with_scores=False),
    }


def _maps(flown: Array, original: Array) -> dict[str, Image.Image]:
    if original.ndim not in (2, 3) or sorted(original.shape)[-2] < 8:
        return {}
    flown, original = (
        x[..., None] if x.ndim == 2 else np.moveaxis(x, int(np.argmin(x.shape)), 2) for x in (flown, original)
    )
    error = np.abs(flown - original).max(2, keepdims=True)
    return {
        "original": _stretched(original, original),
        "flies": _stretched(flown, original),
        "difference, magnified": _stretched(error, error),
    }


def _resized(view: Image.Image) -> Image.Image:
    zoom = _SIDE / max(view.size)
    size = max(1, round(view.width * zoom)), max(1, round(view.height * zoom))
    return view.resize(size, Image.Resampling.NEAREST if zoom >= 2 else Image.Resampling.BICUBIC)


def _data_url(view: Image.Image) -> str:
    saved = io.BytesIO()
    _resized(view).save(saved, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(saved.getvalue()).decode()
