from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streambss.core.numerics.linear import standardised
from streambss.methods.states.fit.grouping import best_groups, best_split, coupled_groups
from streambss.methods.states.invariants.frames import in_common_frame
from streambss.methods.states.verdict.factorisation import Dependence, dependence, pairwise_dependence
from streambss.synth.score import source_score
from support import states, unbroken


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6))
def test_chains_of_ties_give_back_any_partition(owners):
    groups = [[k for k, owner in enumerate(owners) if owner == source] for source in set(owners)]
    chained = {pair for group in groups for pair in pairwise(group)}
    found = {
        (i, j): Dependence(float((i, j) in chained), 0.05, 0.01) for j in range(len(owners)) for i in range(j)
    }
    assert sorted(coupled_groups(found, len(owners))) == sorted(groups)
    if len(groups) > 1:
        assert sorted(best_groups(found, tuple(map(len, groups)))) == sorted(groups)
        left, _ = best_split(found, len(owners))
        assert all((i in left) == (j in left) for i, j in chained)


def test_a_tie_within_its_error_joins_nothing():
    assert coupled_groups({(0, 1): Dependence(0.5, 1.0, 0.2)}, 2) == [[0], [1]]


@pytest.mark.parametrize("seed", range(3))
def test_the_common_frame_undoes_a_rotation_across_sources(seed):
    truth = standardised(states("sensors-2+1", 150))
    rotated = truth @ np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    points = in_common_frame(unbroken(rotated), 3)
    order = np.concatenate(coupled_groups(pairwise_dependence(unbroken(points), 3), 3))
    assert source_score(points[:, order], (2, 1), truth, (2, 1)) > 0.99
    assert source_score(rotated, (2, 1), truth, (2, 1)) < 0.97


def test_a_tie_among_three_that_no_pair_shows_is_found():
    x, y, z = standardised(np.c_[states("sensors", 100), states("sensors", 100, seed=1)[:, 0]]).T
    points = unbroken(np.c_[x, y, z + 0.25 * x * y])
    assert max(pairwise_dependence(points, 3).values()).excess < 0.08
    assert dependence(points, (1, 1, 1), 3).excess > 0.15
