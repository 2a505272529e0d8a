"""Revising one yes-or-no decision of a classifier, from the verdicts on similar cells.

A decision is a margin: log-odds less those of the threshold, so positive for yes. A Gaussian
process corrects the margins, and fades with the distance from the examples. That alone only
reorders cells. People choose which cells to judge, so many verdicts against a decision do not show
that it is often wrong. It is therefore overturned on one of two further grounds:

- the cell's corrected margin lies beyond nearly all the examples that *confirm* that decision, or
- several examples look just like the cell, and had that decision corrected.

docs/adapting.md has the measurements behind the constants.
"""

import dataclasses

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, stdtrit

from napari_sputum.core.arrays import Array, Mask

SHIFT, TILT = 3.0, 1.0
"""The prior's standard deviations: of a local shift of the margins, and of their local slope."""
SELECTION = 5.0
"""The same of a shift common to all examples, which stands for how they were chosen."""
FEWEST_CONFIRMING = 10
RISK = 0.025
"""The share of right decisions that may be expected to lie beyond the bar."""
SEPARATION = 3.0
"""Standard errors between the confirming examples and the others. Mere slips would show none."""
CLEAR = 0.5
"""The least corrected margin that overturns a decision."""
NEAR = 0.3
"""The least likeness to an example at which the process may overturn one."""
FEWEST_VOTES, MAJORITY = 3, 0.8
SAME_CELL = 0.01
"""A squared distance, in neighbourhoods."""
EDGE = 0.3
"""Margins that must not cross 0 are squeezed into this much beside it, in their order."""
NEWTON_STEPS = 7


def _tempered(margins: Array) -> Array:
    """On another laboratory's cells, a classifier is surer than it should be."""
    return np.asarray(np.arcsinh(margins / 3))


def _bar(confirming: Array, disputing: Array) -> float | None:
    """Below which a further confirming example would fall with a probability of `RISK`.

    None unless these corrected margins show that the two kinds can be told apart.
    """
    count = len(confirming)
    if count < FEWEST_CONFIRMING or not len(disputing):
        return None
    mean, spread = confirming.mean(), confirming.std(ddof=1)
    if mean - disputing.mean() <= SEPARATION * spread * np.sqrt(1 / count + 1 / len(disputing)):
        return None
    return float(min(mean + stdtrit(count - 1, RISK) * spread * np.sqrt(1 + 1 / count), -CLEAR))


@dataclasses.dataclass(frozen=True, eq=False)
class Revision:
    margins: Array
    """The classifier's, of each example."""
    answers: Mask
    weights: Array
    bars: Array
    """For no and for yes: the bar, and the range of margins that it holds for; or zeros."""

    @classmethod
    def fit(cls, likeness: Array, margins: Array, answers: Mask) -> "Revision":
        """By Laplace's approximation. `likeness` is the kernel, among the examples."""
        bars = np.zeros((2, 3))
        if not len(answers):
            return cls(margins, answers, np.zeros(0), bars)
        prior = _tempered(margins)
        kernel = likeness * (SHIFT**2 + TILT**2 * np.outer(prior, prior)) + SELECTION**2
        weights, latent = np.zeros(len(prior)), prior
        for _ in range(NEWTON_STEPS):
            probability = expit(latent)
            precision = probability * (1 - probability) + 0.02
            target = latent + (answers - probability) / precision
            factor = cho_factor(kernel + np.diag(1 / precision), check_finite=False)
            weights += 0.8 * (cho_solve(factor, target - prior) - weights)  # damped, to converge
            latent = prior + kernel @ weights

        inverse = cho_solve(factor, np.eye(len(prior)))
        left_out = target - inverse @ (target - prior) / np.diag(inverse)
        for said, sign in ((False, -1), (True, 1)):
            confirming = ((margins > 0) == said) & (answers == said)
            disputing = ((margins > 0) == said) & (answers != said)
            if bar := _bar(sign * left_out[confirming], sign * left_out[disputing]):
                spanned = np.abs(margins[confirming])
                bars[int(said)] = bar, spanned.min(), spanned.max()
        return cls(margins, answers, weights, bars)

    def confirmations(self, answer: bool) -> int:
        return int(np.sum((self.answers == answer) & ((self.margins > 0) == answer)))

    def revised(self, margins: Array, likeness: Array, distances: Array) -> Array:
        """New margins, given each cell's kernel and squared distance to each example."""
        if not len(self.answers):
            return margins
        said, prior = margins > 0, _tempered(margins)
        sign = np.where(said, 1, -1)
        columns = [self.weights, self.weights * _tempered(self.margins), np.ones_like(self.weights)]
        shift, tilt, support = (likeness @ np.array(columns, np.float32).T).T
        latent = prior + SHIFT**2 * shift + TILT**2 * prior * tilt
        selection, nearest = SELECTION**2 * self.weights.sum(), likeness.max(axis=1)
        doubt = -sign * (latent + selection * nearest)

        bar, lowest, highest = self.bars[said.astype(int)].T
        tested = (lowest <= np.abs(margins)) & (np.abs(margins) < highest) & (nearest > NEAR)
        beyond = tested & (sign * (latent + selection) < bar) & (doubt > CLEAR)
        alike, wrong = distances < 1, self.answers != (self.margins > 0)
        differing = alike & (self.answers != said[:, None])
        outvoted = (differing[:, wrong].sum(axis=1) >= FEWEST_VOTES) & (doubt > 0)
        outvoted &= differing.sum(axis=1) >= MAJORITY * alike.sum(axis=1)
        overturned = np.where(
            distances.min(axis=1) < SAME_CELL,
            self.answers[distances.argmin(axis=1)] != said,
            beyond | outvoted,
        )

        sign = np.where(overturned, -sign, sign)
        size = sign * (margins + (latent - margins) * -np.expm1(-2 * support))
        edge = np.where(overturned, EDGE, np.minimum(np.abs(margins), EDGE))
        return np.asarray(sign * np.where(size > edge, size, edge / (1 + np.abs(edge - size))))
