"""Columns of free text and of image paths, with their embeddings if they have an encoder."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parzax._encoders import Encoder, compute_embeddings
from parzax._utils import limits
from parzax._utils.subsampling import get_subsample_slice
from parzax.tables._corpus import Corpus, encode_texts
from parzax.tables._schema import Feature
from parzax.tables._table import TEXT, Table

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")
_SAMPLE_ROWS = 200
_MIN_MEAN_WORDS = 2.5  # of prose: titles have more, and names of people fewer
# A word is a run of letters, or about two characters of a script that is written without spaces.
_WORD = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,5}"
    r"|[\s\pZ]\pP*[^\PL\p{Han}\p{Hiragana}\p{Katakana}]"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextContent:
    """What a sample of a column's cells holds. Paths with spaces in them may count as prose too."""

    is_prose: bool = False  # phrases or sentences
    is_image_paths: bool = False  # most cells end in the suffix of an image format

    @property
    def is_unstructured(self) -> bool:
        return self.is_prose or self.is_image_paths


def infer_text_content(table: Table, name: str) -> TextContent:
    """Return whether a column holds prose or image paths, from one sample of its cells."""
    cells = _sample_cells(table, name)
    if not cells:
        return TextContent()
    padded = pa.array([f" {text}" for text in cells], TEXT)
    word_count = pc.sum(pc.count_substring_regex(padded, _WORD)).as_py()
    path_count = sum(text.lower().endswith(IMAGE_SUFFIXES) for text in cells)
    return TextContent(
        is_prose=word_count >= _MIN_MEAN_WORDS * len(cells),
        is_image_paths=path_count > len(cells) / 2,
    )


def find_unstructured_columns(table: Table) -> list[str]:
    """Return the columns of prose or of image paths."""
    return [name for name in table.names if infer_text_content(table, name).is_unstructured]


def _sample_cells(table: Table, name: str) -> list[str]:
    """Return evenly spaced cells among the filled ones."""
    cells = table.strings(name).drop_null() if table.is_text(name) else pa.array([], TEXT)
    return cells[get_subsample_slice(len(cells), _SAMPLE_ROWS)].to_pylist()


def read_text(
    table: Table, name: str, encoder: Encoder | None, allow_download: bool
) -> tuple[Corpus, np.ndarray]:
    """Return the corpus, and each row's index in it followed by its embedding, if any."""
    corpus, indices = encode_texts(table.strings(name))
    limits.check_text(name, pc.sum(pc.binary_length(corpus.texts)).as_py())
    if encoder is None:
        return corpus, indices.astype(float)
    texts = corpus.texts.to_pylist()
    vectors = compute_embeddings(encoder, texts, is_image=False, allow_download=allow_download)
    return corpus, np.column_stack([indices.astype(np.float32), vectors[indices]])


def read_images(
    table: Table, name: str, encoder: Encoder, allow_download: bool, width: int = 1
) -> np.ndarray:
    """Return the embedding of each row's image, with NaN for an empty cell.

    A relative path starts from the directory of the table's file if the image is there, and
    otherwise from the working directory.
    """
    encoded = table.strings(name).dictionary_encode()
    indices = encoded.indices.fill_null(-1).to_numpy()
    paths = []
    for index, cell in enumerate(encoded.dictionary.to_pylist()):
        path = _find_image(table, cell)
        if path is None:
            location = table.describe_cell(name, int(np.argmax(indices == index)))
            raise ValueError(f"{location}: there is no image file {cell!r}")
        paths.append(path)
    if not paths:
        return np.full((table.size, width), np.nan, np.float32)
    vectors = compute_embeddings(encoder, paths, is_image=True, allow_download=allow_download)
    return np.where(indices[:, None] < 0, np.nan, vectors[indices])


def resolve_image_paths(table: Table) -> Table:
    """Return the table with absolute paths for its images, so that it can join another table."""
    cells = dict(table.cells)
    for name in table.names:
        if infer_text_content(table, name).is_image_paths:
            texts = table.strings(name).to_pylist()
            paths = [text and _find_image(table, text) for text in texts]
            absolute_paths = pa.array([path and os.path.abspath(path) for path in paths], TEXT)
            cells[name] = pc.coalesce(absolute_paths, table.strings(name))
    return dataclasses.replace(table, cells=cells)


def _find_image(table: Table, cell: str) -> str | None:
    return next(filter(os.path.isfile, (os.fspath(table.directory / cell), cell)), None)


def check_embedding_width(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Return `values`, if a stored encoder gave as many numbers as it did in training."""
    if feature.encoder is not None and values.shape[1] != feature.width:
        raise ValueError(
            f"column {feature.name!r}: the encoder {feature.encoder!r} gives {values.shape[1]} "
            f"values for each row, but it gave {feature.width} in training"
        )
    return values


def read_image_directory(directory: Path) -> Table:
    """Return the columns `image` and `label` of a directory with a subdirectory for each class."""
    relative_paths = (path.relative_to(directory) for path in directory.glob("*/**/*"))
    paths = sorted(
        path
        for path in relative_paths
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    )
    if not paths:
        raise ValueError("it is a directory, but it has no subdirectory with images")
    images = pa.array([path.as_posix() for path in paths], TEXT)
    labels = pa.array([path.parts[0] for path in paths], TEXT)
    return Table({"image": images, "label": labels}, directory=directory)
