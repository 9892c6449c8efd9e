"""An interval that covers both the patients and the seeds of training."""

import numpy as np
from jaxtyping import Float
from scipy import stats

from agira_jax.core.statistics.estimate import Estimate


def over_seeds(draws: Float[np.ndarray, "seeds draws"]) -> Estimate:
    """The mean of several runs' `Draws`, which come from one bootstrap.

    The two variances add up. Resampling so few seeds would understate theirs, so the interval is
    Student's, with Satterthwaite's degrees of freedom.
    """
    count, mean = len(draws), draws.mean(0)
    resampled = mean[1:][np.isfinite(mean[1:])]
    of_patients = resampled.var(ddof=1) if len(resampled) > 1 else np.nan
    of_seeds = draws[:, 0].var(ddof=1) / count if count > 1 else 0.0
    total = of_patients + of_seeds
    freedom = (count - 1) * (total / of_seeds) ** 2 if of_seeds else np.inf
    half = stats.t.ppf(0.975, freedom) * np.sqrt(total)
    return Estimate(float(mean[0]), float(mean[0] - half), float(mean[0] + half))
