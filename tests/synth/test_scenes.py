import numpy as np
import pytest
from scipy.stats import spearmanr

from streambss.synth.scenes import SCENES, make_scene
from streambss.synth.score import rank_score, source_score
from support import states


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_is_set_by_its_seed(name):
    first, again, other = (make_scene(name, seconds=2, seed=seed) for seed in (0, 0, 1))
    assert len(first.samples) == 2 * first.rate_hz
    np.testing.assert_array_equal(first.samples, again.samples)
    assert not np.allclose(first.samples, other.samples)


def test_the_score_forgives_order_and_warp_and_nothing_else():
    truth = states("sensors", 30)
    assert rank_score(np.exp(-3 * truth[:, ::-1]), truth) == pytest.approx(1)
    leaky = truth @ [[1, 0.5], [0, 1]]
    assert rank_score(leaky, truth) == pytest.approx(spearmanr(leaky[:, 1], truth[:, 1]).statistic)
    assert rank_score(truth[:, [0, 0]], truth) < 0.2
    assert rank_score(0 * truth, truth) == 0


def test_a_source_of_two_dimensions_may_be_warped_but_not_split_or_blended():
    truth = states("sensors-2+1", 30)
    x, y, z = truth.T
    assert source_score(np.c_[z, x + y, np.exp(x - y)], (1, 2), truth, (2, 1)) > 0.995
    assert source_score(np.c_[x + z, y, z], (2, 1), truth, (2, 1)) < 0.8
    assert source_score(truth, (1, 1, 1), truth, (2, 1)) == 0
