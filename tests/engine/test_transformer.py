import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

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
    with pytest.raises(ValueError, match="constant"):
        SeparatorTransformer().fit(np.ones((2000, 2)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_passes_the_checks_of_scikit_learn():
    check_estimator(SeparatorTransformer(), on_skip=None)


def test_a_number_of_components_is_that_many_sources_and_none_is_dropped_in_silence():
    sources = scene("signals-waves", 30).truth(np.arange(3000) / 100)
    samples = sources @ np.random.default_rng(0).normal(size=(3, 5))
    for transformer in SeparatorTransformer(n_components=3), SeparatorTransformer(3), SeparatorTransformer():
        assert rank_score(transformer.fit_transform(samples), sources) > 0.99
        assert transformer.sources_ == (1, 1, 1)
    with pytest.warns(ConvergenceWarning, match="may be missing"):
        assert SeparatorTransformer(n_components=2).fit_transform(samples).shape == (3000, 2)
    with pytest.warns(UserWarning, match="strongest of 3"):
        assert SeparatorTransformer(n_components=1).fit_transform(samples).shape == (3000, 1)


def test_everything_else_works_without_scikit_learn():
    probe = "import sys; sys.modules['sklearn'] = None\nfrom streambss import *\nimport streambss\n"
    done = subprocess.run(
        [sys.executable, "-c", probe + "streambss.SeparatorTransformer"], capture_output=True, text=True
    )
    assert "SeparatorTransformer needs scikit-learn" in done.stderr
