"""The choice of model and tests."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.statistics.p_values import combine

MODELS = ("embedding", "popularity", "plain", "dirichlet")


@dataclass(frozen=True)
class Settings:
    """As the keywords of ``anomalies``. Choices that do not go together are refused."""

    model: str = "embedding"
    combiner: str = "fisher"
    n_components: int | None = None
    seed: int = 0
    waiting_time: bool = False
    volume: bool | None = None
    calibrate: bool | None = None
    randomized: bool = False
    is_long: bool = False
    """Whether the batch is so long that each edge is judged beside what other hosts do in it."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"model must be one of {', '.join(MODELS)}, not {self.model!r}.")
        if self.model == "dirichlet" and (self.waiting_time or self.volume):
            raise InputError("The dirichlet model has no waiting times and no volume test.")
        if self.n_components is not None and (self.model != "embedding" or self.n_components < 1):
            raise InputError(
                f"A dimension is a number from 1 for the embedding model, not {self.n_components} "
                f"for {self.model!r}."
            )
        combine([], self.combiner)

    @property
    def is_plain(self) -> bool:
        """Whether new edges are all the evidence."""
        return self.model in ("plain", "dirichlet")

    @property
    def tests_volume(self) -> bool:
        return not self.is_plain if self.volume is None else self.volume

    @property
    def calibrates(self) -> bool:
        return self.model != "plain" if self.calibrate is None else self.calibrate

    @property
    def holds_out(self) -> bool:
        """Whether past periods are scored, which needs the log's counts in each."""
        learns = self.tests_volume or self.calibrates or not self.is_plain
        return learns and self.model != "dirichlet"

    def draws(self, count: int, stream: int) -> Any:
        """Where in its ties each of so many p-values falls."""
        if not self.randomized:
            return 0.5
        return 1 - np.random.default_rng([self.seed, 4, stream]).random(count)
