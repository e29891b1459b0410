"""The cues of an unknown sound, against scikit-learn's PCA."""

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.decomposition import PCA

from lasear import LasearError
from lasear.novelty import Gauge, Novelty

COUNT = 45
RNG = np.random.default_rng(0)
USUAL = (RNG.normal(size=(500, COUNT)) @ RNG.normal(size=(COUNT, COUNT))).astype(np.float32)
FIT = PCA(6, svd_solver="full").fit(USUAL)
NOVELTY = Novelty(
    mean=FIT.mean_,
    gain=np.ones(COUNT, np.float32),
    axes=np.ascontiguousarray(FIT.components_),
    precisions=1 / FIT.explained_variance_,
    limits=np.array([[-np.inf, 9], [-np.inf, 1500], [-8, 8], [0.5, 2]]),
)


def test_the_distances_are_mahalanobis_and_the_error_of_reconstruction():
    for x in USUAL[:20]:
        scores = FIT.transform(x[None])
        along = np.sum(scores**2 / FIT.explained_variance_)
        off = np.sum((x - FIT.inverse_transform(scores)) ** 2)
        assert Gauge(NOVELTY, x).cues(0.7) == pytest.approx((along, off, x[-1], 0.7), rel=1e-3)


@pytest.mark.parametrize("noise_v", [0.4, 1, 3, np.nan])
def test_a_board_and_the_host_call_the_same_pulses_strange(noise_v):
    gauges = [Gauge(NOVELTY, x) for x in USUAL[:100]]
    strange = [gauge.strange(noise_v) for gauge in gauges]
    assert strange == NOVELTY.beyond(np.array([gauge.cues(noise_v) for gauge in gauges])).tolist()
    assert any(strange)
    assert all(strange) == (noise_v in (0.4, 3))


def test_arrays_of_another_size_never_reach_the_c_code():
    with pytest.raises(LasearError, match="do not fit"):
        Gauge(replace(NOVELTY, axes=NOVELTY.axes[1:]), USUAL[0])
