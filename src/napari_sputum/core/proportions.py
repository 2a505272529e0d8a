"""The uncertainty of a counted share."""

from scipy.special import betaincinv


def exact_interval(hits: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
    return float(low), float(high)
