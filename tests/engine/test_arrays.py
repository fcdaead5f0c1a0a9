"""Masked arrays and data frames."""

import numpy as np
import pandas as pd
import pytest

from streambss import Separator, SeparatorTransformer, StreambssError
from support import scene, streamed

SAMPLES = scene("sensors", 90).samples[:200]
FRAME = pd.DataFrame(SAMPLES, columns=list("abcdefgh"))


def test_masked_and_nullable_values_are_gaps():
    separator, holed = streamed("sensors", 90), SAMPLES.copy()
    holed[50, 3] = np.nan
    expected = separator.transform(holed)
    assert len(expected.sigma) == 199
    masked = np.ma.masked_equal(np.nan_to_num(holed, nan=-999), -999)
    for given in masked, list(masked), pd.DataFrame(holed).convert_dtypes():
        np.testing.assert_array_equal(separator.transform(given).sigma, expected.sigma)
    assert next(separator.process_whole(masked)).sigma.shape == expected.sigma.shape


def test_a_frames_columns_are_found_by_name_also_after_saving(tmp_path):
    separator = streamed("sensors", 90)
    separator.process(FRAME)
    separator.save(tmp_path / "model")
    loaded, shuffled = Separator.load(tmp_path / "model"), FRAME.iloc[:, ::-1].assign(label="walk")
    np.testing.assert_array_equal(loaded.transform(shuffled).sigma, separator.transform(SAMPLES).sigma)
    with pytest.raises(StreambssError, match="column 'c'"):
        loaded.process(FRAME.rename(columns={"c": "z"}))


def test_nullable_integers_are_pcm_too():
    pcm = np.int16(np.random.default_rng(0).normal(0, 1000, (4000, 2)))
    expected, found = (
        Separator(rate_hz=16_000).process(own) for own in (pcm, pd.DataFrame(pcm, dtype="Int16"))
    )
    np.testing.assert_array_equal(found.sigma, expected.sigma)


def test_the_transformer_does_the_same():
    transformer = SeparatorTransformer().fit(
        pd.DataFrame(scene("sensors", 90).samples[:2000], columns=FRAME.columns)
    )
    np.testing.assert_array_equal(transformer.transform(FRAME.iloc[:, ::-1]), transformer.transform(FRAME))
    with pytest.warns(UserWarning, match="feature names"):
        assert np.isnan(transformer.transform(np.ma.masked_equal(SAMPLES, SAMPLES[5, 0]))[5]).all()
