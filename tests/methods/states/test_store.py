import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import naive
from streambss.core.numerics.sampling import spread_indices
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.store import RowStore


@given(st.lists(st.booleans(), max_size=60), st.integers(1, 20), st.integers(0, 60))
def test_the_store_matches_its_twin(live, capacity, cut):
    live, features = np.array(live, bool), np.arange(2.0 * len(live)).reshape(-1, 2)
    store = RowStore(capacity, 2, 2)
    for part in (slice(cut), slice(cut, None)):
        store.append(features[part], -features[part], live[part])
    rows, published = store.features(), store.published(capacity)
    expected, follows_on = naive.stored(features, live, capacity)
    np.testing.assert_equal([rows.values, -published], [expected, expected])
    np.testing.assert_array_equal(np.diff(rows.segment) == 0, follows_on)


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(1, 5))
def test_stencils_are_all_those_that_span_no_gap(keep, lag):
    rows = Segments(np.arange(len(keep)), np.zeros(len(keep), int)).where(np.array(keep))
    firsts = [k for k in range(len(keep) - 2 * lag) if all(keep[k : k + 2 * lag + 1])]
    expected = np.array(firsts, int) + lag * np.arange(3)[:, None]
    np.testing.assert_array_equal(rows.values[rows.stencils(3, lag, 100)], expected)


@given(st.integers(0, 5000), st.integers(1, 500))
def test_thinning_picks_distinct_rows_in_order(rows, most):
    picks = spread_indices(rows, most)
    assert len(picks) == min(rows, most)
    assert (np.diff(picks, prepend=-1, append=rows) > 0).all()


def test_thinning_sees_every_phase_of_a_ripple_whose_period_is_the_stride():
    assert np.bincount(spread_indices(5000, 1000) % 5, minlength=5).min() > 190
