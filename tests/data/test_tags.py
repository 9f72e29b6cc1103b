import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from geonudge.data.tags import DEFAULT_MODEL, encode_tags, fit_tags


def test_counts_agree_with_principal_components():
    counts = np.random.default_rng(0).random((300, 12)) < np.linspace(0.1, 0.7, 12)
    counts[:, -1] = True
    text = pd.Series([", ".join(f"Tag {i}" for i in np.flatnonzero(row)) for row in counts])
    features = encode_tags(text, json.loads(json.dumps(fit_tags(text, 3))))
    expected = PCA(3).fit_transform(counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(abs(features - features.mean(axis=0)), abs(expected), atol=1e-5)


def test_a_new_table_keeps_the_axes():
    text = pd.Series(["Cafes, Bars", "Bars", "Garages", None])
    encoding = fit_tags(text)
    new = encode_tags(pd.Series(["bars|CAFES", "Zoos", None]), encoding)
    assert_allclose(new[0], encode_tags(text, encoding)[0])
    assert new[0].any() and not new[1:].any()
    assert not encode_tags(pd.Series([None]), encoding).any()


def test_embeddings_place_an_unseen_tag_beside_its_like():
    pytest.importorskip("sentence_transformers", reason="needs the `embeddings` extra")
    text = pd.Series(["Coffee & Tea", "Bakeries", "Auto Repair", "Tires"])
    encoding = fit_tags(text, 2, DEFAULT_MODEL)
    known, new = encode_tags(text, encoding), encode_tags(pd.Series(["Car Mechanics"]), encoding)
    assert np.linalg.norm(known - new, axis=1).argmin() in (2, 3)
