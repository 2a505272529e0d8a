"""The perceptron with one hidden layer of Taher et al. (2015), section 5.1."""

import numpy as np
from scipy.special import expit

from napari_sputum.core.arrays import Array
from napari_sputum.stages.settings import ClassificationSettings

TARGET_ERROR = 0.001


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))  # several times faster than expit


def fit(
    x: Array, y: Array, importance: Array, settings: ClassificationSettings
) -> dict[str, Array]:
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


def decide(weights: dict[str, Array], x: Array, settings: ClassificationSettings) -> Array:
    hidden, output = weights["hidden"], weights["output"]
    return np.asarray(expit(x @ hidden[:, :-1].T + hidden[:, -1]) @ output[:-1] + output[-1])
