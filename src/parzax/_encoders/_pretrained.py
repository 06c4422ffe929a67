"""Pretrained models from `sentence-transformers` and `transformers`. No model's own code is run."""

import contextlib
import hashlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

_REQUIRED_MODULES = ("sentence_transformers", "transformers", "torchvision", "PIL")


def compute_fingerprint(model_name: str) -> bytes | None:
    """Return a hash of the model's files' paths, sizes and times; None if they are not local."""
    directory = _find_directory(model_name)
    if directory is None:
        return None
    paths = sorted(path for path in directory.resolve().rglob("*") if path.is_file())
    listing = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(listing).encode()).digest()


def load_model(model_name: str, *, is_image: bool, allow_download: bool) -> Callable:
    """Return the function from a list of texts, or of image paths, to their vectors."""
    _check_extra_installed()
    if not allow_download and _find_directory(model_name) is None:
        raise ValueError(
            f"the encoder {model_name!r} is not on this computer: fetch it with "
            f"`hf download {model_name}`"
        )
    load = _load_image_model if is_image else _load_text_model
    try:
        with _hide_progress_bars():
            return load(model_name, local_files_only=not allow_download)
    except (OSError, ValueError) as error:
        kind = "an image" if is_image else "a text"
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot load {model_name!r} as {kind} encoder: {cause}") from None


def _check_extra_installed() -> None:
    if not all(map(importlib.util.find_spec, _REQUIRED_MODULES)):
        raise ValueError(
            'pretrained encoders need the `encoders` extra: run pip install ".[encoders]" in '
            "parzax's source directory"
        )


def _find_directory(model_name: str) -> Path | None:
    if Path(model_name).is_dir():
        return Path(model_name)
    _check_extra_installed()
    from huggingface_hub import try_to_load_from_cache

    with contextlib.suppress(ValueError):  # it is no valid hub name, which loading will report
        if isinstance(path := try_to_load_from_cache(model_name, "config.json"), str):
            return Path(path).parent
    return None


@contextlib.contextmanager
def _hide_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


def _load_text_model(model_name: str, **options: bool) -> Callable:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(model_name, **options)
    if not model.supports("text"):
        raise ValueError("it does not take text")
    return partial(model.encode, show_progress_bar=False)


def _load_image_model(model_name: str, **options: bool) -> Callable:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(model_name, **options)
    model, loading = AutoModel.from_pretrained(model_name, output_loading_info=True, **options)
    has_pooler = not any("pooler" in name for name in loading["missing_keys"])
    model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    return partial(_encode_images, processor, model, has_pooler)


def _encode_images(processor: Any, model: Any, has_pooler: bool, paths: list[str]) -> Any:
    """Return the pooled output or, if the checkpoint has no pooler, that of the class token."""
    import torch

    inputs = processor([_open_image(path) for path in paths], return_tensors="pt")
    forward = getattr(model, "get_image_features", model)  # a model of images and text has both
    with torch.inference_mode():
        outputs = forward(**inputs.to(model.device, model.dtype))
    pooled = outputs.get("pooler_output") if has_pooler else None
    vectors = outputs.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
    return vectors.float().cpu().numpy()


def _open_image(path: str) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path!r}: {error}") from None
