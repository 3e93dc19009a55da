"""What a run of the benchmark has been asked to measure."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.workloads import WORKLOADS
from zoo import store

MODELS = ("bert", "gpt2", "vit", "resnet50", "gfpgan")


class Setup(NamedTuple):
    zoo: Path
    chosen: list[str]  # empty for the usual models
    exporter: str
    threads: int
    rounds: int | None  # None leaves it to each row
    options: dict[str, str]
    processor_time: bool  # in place of wall time, for a busy machine

    @property
    def clock(self) -> Callable[[], float]:
        return time.process_time if self.processor_time else time.perf_counter

    def models(self, also: str | None = None) -> Iterator[tuple[str, Path]]:
        """Each model's name and file. `also` is one that the row adds to the usual ones."""
        names = (
            [name for name in self.chosen if name not in WORKLOADS] if self.chosen else [*MODELS, *filter(None, [also])]
        )
        cases = store.full_size(self.zoo, ((name, self.exporter) for name in names))
        return zip(names, (case / "model.onnx" for case in cases))
