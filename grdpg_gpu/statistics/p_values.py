"""Combines independent p-values, in logarithms so that no evidence underflows.

References: Heard and Rubin-Delanchy (2018), Choosing between methods of combining p-values;
Rubin-Delanchy, Heard and Lawson (2018), Meta-analysis of mid-p-values.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.errors import InputError

_UNDERFLOW = 1e-280
_EXACT_SUMS_UP_TO = 200  # Edgington's recursion takes k² steps; past this a saddlepoint is as good.


class _Groups:
    """The log p-values of non-empty groups, one group after another."""

    def __init__(self, log_p: np.ndarray, sizes: np.ndarray) -> None:
        self.log_p, self.k, self._starts = log_p, sizes, np.cumsum(sizes) - sizes

    def reduce(self, values: np.ndarray, how: np.ufunc = np.add) -> np.ndarray:
        return how.reduceat(values, self._starts)

    @property
    def log_q(self) -> np.ndarray:
        """log(1 − p)."""
        return _log_one_minus(self.log_p)


def combine(log_p: Any, method: str = "fisher", groups: Any = None, n_groups: int = 0) -> Any:
    """Return the logarithm of the combined p-value.

    Parameters
    ----------
    log_p
        Natural logarithms of p-values.
    method
        ``"fisher"``, ``"pearson"``, ``"george"``, ``"edgington"``, ``"stouffer"`` or ``"tippett"``.
    groups, n_groups
        A number from 0 for each p-value, to get one result a group. An empty group has p = 1.

    Examples
    --------
    >>> round(combine(np.full(10, -200.0)), 3)
    -1944.389
    """
    return _by_group(COMBINERS, method, log_p, groups, n_groups)


def mid_p_bound(log_p: Any, method: str = "fisher", groups: Any = None, n_groups: int = 0) -> Any:
    """As ``combine``, but never too small when the inputs are mid-p values.

    Bounds are known for ``"fisher"``, ``"edgington"`` and ``"tippett"``.
    """
    return _by_group(BOUNDS, method, log_p, groups, n_groups)


def _by_group(methods: dict[str, Any], method: str, log_p: Any, groups: Any, n_groups: int) -> Any:
    if method not in methods:
        raise InputError(f"The combiner must be one of {', '.join(methods)}, not {method!r}.")
    log_p = np.asarray(on_host(log_p), np.float64)
    if not (log_p <= 0).all():
        raise InputError("Give the logarithms of p-values: numbers up to 0.")
    labels = np.zeros(len(log_p), int) if groups is None else np.asarray(on_host(groups))
    sizes = np.bincount(labels, minlength=max(n_groups, int(groups is None)))
    combined = np.zeros(len(sizes))
    if len(log_p):
        ordered = log_p[np.argsort(labels, kind="stable")].clip(-1e100, -1e-16)
        with np.errstate(divide="ignore"):
            combined[sizes > 0] = methods[method](_Groups(ordered, sizes[sizes > 0])).clip(max=0)
    return float(combined[0]) if groups is None else combined


def any_of(log_p: np.ndarray, k: np.ndarray) -> np.ndarray:
    """log(1 − (1 − p)ᵏ): the chance that the least of k p-values is this small."""
    with np.errstate(divide="ignore"):
        return np.where(log_p < -100, np.log(k) + log_p, _log_one_minus(k * _log_one_minus(log_p)))


def _log_one_minus(log_p: np.ndarray) -> np.ndarray:
    return np.where(log_p < -1, np.log1p(-np.exp(log_p)), np.log(-np.expm1(log_p)))


def _log_poisson(r: np.ndarray, log_s: np.ndarray) -> np.ndarray:
    return r * log_s - np.exp(log_s) - special.gammaln(r + 1)


def _gamma_above(k: np.ndarray, s: np.ndarray) -> np.ndarray:
    """log P(Gamma(k) > s), which is that of a Poisson(s) count under k."""
    tail = special.gammaincc(k, s)
    result, far = np.log(tail), tail < _UNDERFLOW
    if far.any():
        sizes = k[far]
        r = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        terms = _log_poisson(r, np.repeat(np.log(s[far]), sizes))
        result[far] = _Groups(terms, sizes).reduce(terms, np.logaddexp)
    return result


def _fisher(p: _Groups) -> np.ndarray:
    return _gamma_above(p.k, -p.reduce(p.log_p))


def _pearson(p: _Groups) -> np.ndarray:
    log_s = p.reduce(np.where(p.log_p < -100, p.log_p, np.log(-p.log_q)), np.logaddexp)
    tail = special.gammainc(p.k, np.exp(log_s))
    result, far = np.log(tail), tail < _UNDERFLOW
    k, log_s = p.k[far], log_s[far]
    result[far] = _log_poisson(k, log_s) + np.log(special.hyp1f1(1, k + 1, np.exp(log_s)))
    return result


def _george(p: _Groups) -> np.ndarray:
    k = p.k.astype(np.float64)
    nu = 5 * k + 4
    x = p.reduce(p.log_p - p.log_q) * np.sqrt(3 * nu / (np.pi**2 * k * (5 * k + 2)))
    tail = special.stdtr(nu, x)
    density = -special.betaln(nu / 2, 0.5) - np.log(nu) / 2 - (nu + 1) / 2 * np.log1p(x**2 / nu)
    return np.where(tail < _UNDERFLOW, density + np.log((nu + x**2) / (nu * abs(x))), np.log(tail))


def _edgington(p: _Groups) -> np.ndarray:
    log_s = p.reduce(p.log_p, np.logaddexp)
    result, s = p.k * log_s - special.gammaln(p.k + 1), np.exp(log_s)  # Exact up to s = 1.
    for k in np.unique(p.k[s > 1].clip(max=_EXACT_SUMS_UP_TO + 1)).tolist():
        exact = k <= _EXACT_SUMS_UP_TO
        chosen = (s > 1) & (p.k == k if exact else p.k >= k)
        result[chosen] = _uniform_sum(k, s[chosen]) if exact else _saddle(p.k[chosen], s[chosen])
    return result


def _uniform_sum(k: int, s: np.ndarray) -> np.ndarray:
    """log F_k(s), by F_j(x) = [x F_{j−1}(x) + (j − x) F_{j−1}(x − 1)] / j."""
    x = s[:, None] - np.arange(k + 1)
    log_f = np.where(x >= 0, 0.0, -np.inf)
    for j in range(1, k + 1):
        x = x[:, :-1]
        inside = x.clip(0, j) / j
        log_f = np.logaddexp(np.log(inside) + log_f[:, :-1], np.log1p(-inside) + log_f[:, 1:])
    return log_f[:, 0]


def _saddle(k: np.ndarray, s: np.ndarray) -> np.ndarray:
    """The same by Barndorff-Nielsen's r*, tilting each uniform by exp(−tx)."""
    mean = np.minimum(s / k, 1 - s / k).clip(1e-12, 0.5 - 1e-4)
    low, high = np.zeros_like(mean), 1 / mean
    for _ in range(60):
        t = (low + high) / 2
        too_flat = 1 / t + np.exp(-t) / np.expm1(-t) > mean
        low, high = np.where(too_flat, t, low), np.where(too_flat, high, t)
    w = np.sqrt(-2 * k * (t * mean + np.log(-np.expm1(-t) / t)))
    u = t * np.sqrt(k * (1 / t**2 - np.exp(-t) / np.expm1(-t) ** 2))
    z = (s - k / 2) / np.sqrt(k / 12)
    return special.log_ndtr(np.where(mean > 0.499, z, np.sign(z) * (w + np.log(u / w) / w)))


def _stouffer(p: _Groups) -> np.ndarray:
    return special.log_ndtr(p.reduce(special.ndtri_exp(p.log_p)) / np.sqrt(p.k))


def _tippett(p: _Groups) -> np.ndarray:
    return any_of(p.reduce(p.log_p, np.minimum), p.k)


def _fisher_bound(p: _Groups) -> np.ndarray:
    s = -p.reduce(p.log_p)
    chernoff = np.where(s > p.k, p.k - s + p.k * np.log(s / p.k), 0)
    return np.minimum(chernoff, _gamma_above(p.k, (s - p.k * np.log(2)).clip(0)))


def _edgington_bound(p: _Groups) -> np.ndarray:
    return -6 * p.k * (0.5 - p.reduce(np.exp(p.log_p)) / p.k).clip(0) ** 2


def _tippett_bound(p: _Groups) -> np.ndarray:
    return any_of((p.reduce(p.log_p, np.minimum) + np.log(2)).clip(max=0), p.k)


COMBINERS: dict[str, Callable[[_Groups], np.ndarray]] = {
    "fisher": _fisher,
    "pearson": _pearson,
    "george": _george,
    "edgington": _edgington,
    "stouffer": _stouffer,
    "tippett": _tippett,
}
BOUNDS = {"fisher": _fisher_bound, "edgington": _edgington_bound, "tippett": _tippett_bound}
