"""The UMAP worker's pipes. Too few tokens are refused before anything is compiled."""

import numpy as np
import pytest

from topoviz.errors import TopovizError
from topoviz.topology import umap_worker

TWO_TOKENS = np.zeros((1, 2, 3))


def test_worker_returns_errors_and_restarts_after_a_kill():
    with pytest.raises(TopovizError, match="at least"):
        umap_worker.submit_umap(TWO_TOKENS).result()
    umap_worker._get_worker().kill()
    with pytest.raises(TopovizError, match="ended"):
        umap_worker.submit_umap(TWO_TOKENS).result()
    with pytest.raises(TopovizError, match="at least"):
        umap_worker.submit_umap(TWO_TOKENS).result()
