import numpy as np
import pytest

import dhdp

COUNTS = np.random.default_rng(0).poisson(1, (12, 30))


@pytest.mark.parametrize("estimator_class", [dhdp.HDP, dhdp.DHDP])
def test_random_state_instance_and_negative_n_jobs(estimator_class):
    def compute_trace(random_state, n_jobs):
        model = estimator_class(n_sweeps=3, n_chains=2, random_state=random_state, n_jobs=n_jobs)
        return model.fit(COUNTS).trace_["log_joint"].tolist()

    random_state = np.random.RandomState(1)
    expected = compute_trace(random_state, 1)
    assert compute_trace(np.random.RandomState(1), -2) == expected
    assert compute_trace(random_state, 1) != expected
