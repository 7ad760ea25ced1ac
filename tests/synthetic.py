"""Made-up data that several test files use."""

import numpy as np
import pandas as pd
from scipy import stats


def table(n, seed=0):
    """Features u and v; a target a that follows u, and a target b in (0, 1) that follows v."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["u", "v"])
    y = pd.DataFrame(
        {"a": X.u + rng.normal(0, 0.3, n), "b": stats.norm.cdf(X.v + rng.normal(size=n))}
    )
    return X, y
