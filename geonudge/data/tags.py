"""Lists of tags, such as "Cafes, Bakeries", as a few numeric covariates."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from geonudge.errors import InputError

COMPONENTS = 5
MOST_TAGS = 2000
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fit_tags(
    text: pd.Series, components: int = COMPONENTS, embedding: str | None = None
) -> dict[str, Any]:
    """A JSON-able encoding: the principal axes of the rows' tag counts, or of their embeddings.

    `embedding` is a sentence model's name on the Hugging Face hub, or its folder. With one, a row
    is the mean of its tags' embeddings, so that a tag first met later still has a place.
    There are fewer than `components` axes if the tags vary in fewer ways.
    """
    shares, tags = _shares(text)
    if not tags:
        raise InputError("the column holds no tags. Give cells such as 'Cafes, Bakeries'.")
    common = np.sort(np.argsort(-shares.getnnz(axis=0), kind="stable")[:MOST_TAGS])
    shares, tags = shares[:, common], [tags[position] for position in common]
    mean = np.asarray(shares.mean(axis=0)).ravel()
    covariance = (shares.T @ shares).toarray() / len(text) - np.outer(mean, mean)
    if embedding is None:
        return {"tags": tags, "axes": _principal_axes(covariance, components).tolist()}
    vectors = _model(embedding).encode(tags, normalize_embeddings=True)
    axes = _principal_axes(vectors.T @ covariance @ vectors, components)
    return {"embedding": embedding, "axes": axes.tolist()}


def encode_tags(text: pd.Series, encoding: dict[str, Any]) -> np.ndarray:
    """(n, components) float32. A row without a known tag is all zeros.

    >>> text = pd.Series(["Cafes, Bakeries", "bakeries; cafes", "Garages"])
    >>> features = encode_tags(text, fit_tags(text))
    >>> bool((features[0] == features[1]).all()), features.shape
    (True, (3, 1))
    """
    shares, tags = _shares(text)
    axes = np.array(encoding["axes"])
    if "embedding" in encoding and tags:
        places = _model(encoding["embedding"]).encode(tags, normalize_embeddings=True) @ axes
    else:
        known = pd.Index(encoding.get("tags", [])).get_indexer(tags)
        places = np.vstack([axes, np.zeros(axes.shape[1])])[known]
    return np.asarray(shares @ places, dtype=np.float32)


def _shares(text: pd.Series) -> tuple[sparse.csr_matrix, list[str]]:
    """(n, tags) each tag's share of its row, and the tags in alphabetical order."""
    cells = text.astype("string").reset_index(drop=True).str.casefold()
    items = cells.str.replace("[;|]", ",", regex=True).str.split(",").explode().astype("string")
    items = items.str.strip(" []'\"").dropna()
    items = items[items != ""]
    codes, tags = pd.factorize(items, sort=True)
    rows = items.index.to_numpy()
    shares = 1 / np.bincount(rows)[rows]
    return sparse.csr_matrix((shares, (rows, codes)), (len(text), len(tags))), list(tags)


def _principal_axes(covariance: np.ndarray, components: int) -> np.ndarray:
    from scipy.linalg import eigh

    size = len(covariance)
    variances, axes = eigh(covariance, subset_by_index=(max(size - components, 0), size - 1))
    axes = axes[:, variances > 1e-9][:, ::-1]
    # An axis has no sign of its own, and libraries differ in the one they return.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


@cache
def _model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            "`embedding` needs an extra: pip install 'geonudge[embeddings]', or remove the key."
        ) from None
    try:
        return SentenceTransformer(name, device="cpu")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the sentence model {name!r} ({error}). Check its name or folder."
        ) from None
