"""The perceptron with one hidden layer of Taher et al. (2015), section 5.1."""

import numpy as np
from scipy.special import expit

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.stages.classification.feature_inputs import FittedSettings, on_scaled_features
from napari_sputum.stages.classification.method import Weights
from napari_sputum.stages.declarations import setting

TARGET_ERROR = 0.001


class AnnSettings(FittedSettings):
    hidden_units: int = setting(
        8, "Hidden units", "Sigmoid units in the hidden layer.", (2, 20), main=True
    )
    learning_rate: float = setting(0.3, "Learning rate", "The step of backpropagation.", (0.01, 1))
    momentum: float = setting(
        0.9, "Momentum", "The share of the last step that is kept.", (0, 0.99)
    )
    iterations: int = setting(
        3000, "Iterations", "Training stops here, or at an error of 0.001.", (100, 10_000)
    )


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))  # several times faster than expit


def fit(x: Array, y: Mask, importance: Array, settings: AnnSettings) -> Weights:
    """Batch backpropagation with momentum, until the mean squared error is small enough."""
    random = np.random.default_rng(0)
    units = settings.hidden_units
    signal = np.vstack([x.T, np.ones(len(x))]).astype(np.float32)
    hidden = random.uniform(-2, 2, (units, len(signal))).astype(np.float32)
    output = random.uniform(-0.5, 0.5, units + 1).astype(np.float32)
    hidden_step, output_step = np.zeros_like(hidden), np.zeros_like(output)
    activity = np.ones((units + 1, len(x)), np.float32)
    rate = settings.learning_rate / float(importance.sum())
    for _ in range(settings.iterations):
        activity[:-1] = active = _sigmoid(hidden @ signal)
        error = _sigmoid(output @ activity) - y
        if error @ error < TARGET_ERROR * len(x):
            break
        error *= importance
        blame = (active - active * active) @ (signal * error).T * output[:-1, None]
        hidden_step = settings.momentum * hidden_step - rate * blame
        output_step = settings.momentum * output_step - rate * (activity @ error)
        hidden += hidden_step
        output += output_step
    return {"hidden": hidden, "output": output}


def decide(weights: Weights, x: Array, settings: AnnSettings) -> Array:
    hidden, output = weights["hidden"], weights["output"]
    return np.asarray(expit(x @ hidden[:, :-1].T + hidden[:, -1]) @ output[:-1] + output[-1])


def _minimum_and_range(x: Array) -> tuple[Array, Array]:
    """The paper scales its inputs to 0..1."""
    return x.min(axis=0), np.ptp(x, axis=0)


METHOD = on_scaled_features(AnnSettings, fit, decide, _minimum_and_range)
