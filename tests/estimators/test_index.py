import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import credibly as cr


@pytest.mark.parametrize(
    "model",
    [
        cr.NeuralRegressor(weights="point", head="gaussian", members=1, epochs=1, random_state=0),
        cr.MeanVarianceRegressor(Ridge(), random_state=0),
        make_pipeline(StandardScaler(), cr.MeanVarianceRegressor(Ridge(), random_state=0)),
    ],
)
def test_a_posterior_keeps_the_index_of_its_inputs(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), rng.permutation(120), ["u", "v"])
    y = (X["u"] + rng.normal(0, 0.1, 120)).rename("y")
    post = cr.predict_posterior(model.fit(X, y), X[:20])
    joined = y[:20].to_frame().join(post.to_frame())
    np.testing.assert_allclose(joined["y_mean"], model.predict(X[:20]))
