import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streambss import Separator, SeparatorTransformer
from streambss.synth.score import rank_score
from support import scene, states


def test_it_separates_in_a_pipeline_and_survives_cloning_and_pickling():
    samples = scene("sensors", 90).samples.copy()
    samples[7, 2] = np.nan
    pipeline = clone(make_pipeline(StandardScaler(), SeparatorTransformer()))
    sigma = pipeline.fit_transform(samples)
    assert (pipeline[-1].verdict_, list(pipeline.get_feature_names_out())) == ("separable", ["A1", "B1"])
    assert np.flatnonzero(np.isnan(sigma[:, 0])).tolist() == [7]
    assert rank_score(sigma[8:], states("sensors", 90)[8:]) > 0.997
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).transform(samples), sigma)


def test_partial_fit_is_the_stream():
    samples, transformer, separator = (
        scene("sensors", 20).samples,
        SeparatorTransformer(),
        Separator(rate_hz=1),
    )
    with pytest.raises(NotFittedError):
        transformer.partial_fit(samples[:100]).transform(samples)
    for block in np.array_split(samples[100:], 7):
        transformer.partial_fit(block)
    separator.process(samples)
    np.testing.assert_array_equal(transformer.transform(samples), separator.transform(samples).sigma)
    with pytest.raises(ValueError, match="expecting 8 features"):
        transformer.transform(samples[:, :3])


def test_a_fit_that_learns_nothing_says_why():
    with pytest.raises(ValueError, match="too short"):
        SeparatorTransformer().fit(scene("sensors", 2).samples)


def test_everything_else_works_without_scikit_learn():
    probe = "import sys; sys.modules['sklearn'] = None\nfrom streambss import *\nimport streambss\n"
    done = subprocess.run(
        [sys.executable, "-c", probe + "streambss.SeparatorTransformer"], capture_output=True, text=True
    )
    assert "SeparatorTransformer needs scikit-learn" in done.stderr
