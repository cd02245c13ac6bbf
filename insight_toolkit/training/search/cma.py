"""CMA-ES (Hansen, 2016, arXiv:1604.00772), with a Cholesky factor for the square root of the covariance."""

import numpy as np


class Cma:
    """Maximizes a noisy function by adapting the distribution N(`mean`, `sigma`**2 * `covariance`)."""

    def __init__(self, mean: np.ndarray, covariance: np.ndarray, sigma: float) -> None:
        self.mean, self.covariance, self.sigma = mean, covariance, sigma
        self._sigma_path, self._covariance_path = np.zeros((2, len(mean)))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return a population of (count, dimensions)."""
        self._noise = rng.standard_normal((count, len(self.mean)))
        jitter = 1e-10 * np.diag(self.covariance.diagonal())
        self._steps = self._noise @ np.linalg.cholesky(self.covariance + jitter).T
        return self.mean + self.sigma * self._steps

    def update(self, fitness: np.ndarray) -> None:
        """Adapt to the `fitness` (count,) of the last population. The constants are those of Table 1."""
        size, parent_count = len(self.mean), len(fitness) // 2
        weights = np.log(parent_count + 0.5) - np.log(np.arange(1, parent_count + 1))
        weights /= weights.sum()
        mu_eff = 1 / (weights @ weights)
        c_sigma = (mu_eff + 2) / (size + mu_eff + 5)
        damping = 1 + 2 * max(0, np.sqrt((mu_eff - 1) / (size + 1)) - 1) + c_sigma
        c_path = (4 + mu_eff / size) / (size + 4 + 2 * mu_eff / size)
        c_1 = 2 / ((size + 1.3) ** 2 + mu_eff)
        c_mu = min(0.5, 2 * (mu_eff - 2 + 1 / mu_eff) / ((size + 2) ** 2 + mu_eff))

        parents = np.argsort(-fitness, kind="stable")[:parent_count]
        steps = self._steps[parents]
        self.mean = self.mean + self.sigma * (weights @ steps)
        self._sigma_path *= 1 - c_sigma
        self._sigma_path += np.sqrt(c_sigma * (2 - c_sigma) * mu_eff) * (weights @ self._noise[parents])
        self._covariance_path *= 1 - c_path
        self._covariance_path += np.sqrt(c_path * (2 - c_path) * mu_eff) * (weights @ steps)
        self.covariance = (
            (1 - c_1 - c_mu) * self.covariance
            + c_1 * np.outer(self._covariance_path, self._covariance_path)
            + c_mu * (steps.T * weights) @ steps
        )
        expected_norm = np.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        self.sigma *= np.exp(
            min(1, c_sigma / damping * (np.linalg.norm(self._sigma_path) / expected_norm - 1))
        )

    def prune(self, size: int) -> tuple["Cma", np.ndarray]:
        """Condition on the least salient coordinates being 0. Return the result, and the `size` kept indices.

        The covariance approximates the inverse Hessian, so this is the Optimal Brain Surgeon step.
        """
        mean, covariance, kept = self.mean, self.covariance, np.arange(len(self.mean))
        while len(kept) > size:
            index = int(np.argmin(mean**2 / covariance.diagonal()))
            gain, mask = covariance[index] / covariance[index, index], np.arange(len(kept)) != index
            mean = (mean - gain * mean[index])[mask]
            covariance = (covariance - np.outer(gain, covariance[index]))[np.ix_(mask, mask)]
            kept = kept[mask]
        return Cma(mean, (covariance + covariance.T) / 2, self.sigma), kept
