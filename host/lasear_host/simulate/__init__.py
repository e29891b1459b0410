"""Simulated pulses of the paper's rig. They test the pipeline and say nothing about real tissue."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.progress import progress
from lasear.recording import Header, Recording, Tags
from lasear_host.simulate.acoustics import RIG
from lasear_host.simulate.materials import FOREIGN, TISSUES
from lasear_host.simulate.specimens import Kind, specimen_pulses

__all__ = ["RIG", "TISSUES", "Simulation"]

MAX_PULSES = 5_000_000  # 180 GB
MAX_PULSES_PER_HOLE = 1_000_000

_SINGLE = [Kind(tissue, (tissue,)) for tissue in TISSUES]
_LAYERED = [
    Kind(f"hard_bone_over_{lower}", ("hard_bone", lower))
    for lower in ("soft_bone", "muscle", "fat")
]
_FOREIGN = [Kind(target, (target,)) for target in FOREIGN] + [
    Kind("gain_up", (), "gain_up", gain_db=(12, 18)),
    Kind("gain_down", (), "gain_down", gain_db=(-18, -12)),
    Kind("loose_cable", (), "loose_cable", loose_cable=True),
]


@dataclass(frozen=True)
class Simulation:
    """Iterate over it for (Tags, Frame), hole after hole, or `write` it. The paper's size."""

    specimens: int = 10  # of each tissue, pair of layers or foreign sound
    holes: int = 5  # in each specimen
    pulses: int = 100  # in each hole
    seed: int = 0
    layered: bool = False
    foreign: bool = False

    def __post_init__(self) -> None:
        if self.layered and self.foreign:
            raise LasearError("--layered and --foreign make different recordings; pass one of them")
        if self.layered and self.pulses < 2:
            raise LasearError("a layered hole needs a pulse in each layer; pass --pulses 2 or more")
        total = self.__len__()  # len() cannot hold an absurd one
        if total > MAX_PULSES or self.pulses > MAX_PULSES_PER_HOLE:
            raise LasearError(
                f"{total:,} pulses, {self.pulses:,} to a hole, is past the limit of "
                f"{MAX_PULSES:,}, {MAX_PULSES_PER_HOLE:,} to a hole; ask for fewer"
            )

    @property
    def _kinds(self) -> list[Kind]:
        return _LAYERED if self.layered else _FOREIGN if self.foreign else _SINGLE

    def __len__(self) -> int:
        return len(self._kinds) * self.specimens * self.holes * self.pulses

    def __iter__(self) -> Iterator[tuple[Tags, Frame]]:
        tissues = list(TISSUES)
        for kind in self._kinds:
            for number in range(1, self.specimens + 1):
                # A fault of the rig is heard on each tissue in turn.
                layers = kind.layers or (tissues[(number - 1) % len(tissues)],)
                yield from specimen_pulses(
                    kind._replace(layers=layers), number, self.holes, self.pulses, self.seed
                )

    def write(self, path: Path | str, *, overwrite: bool = False) -> Path:
        header = Header(RIG, meta={"simulation": vars(self)})
        with Recording.create(path, header, overwrite=overwrite) as recording:
            for tags, frame in progress(self, "simulating", len(self)):
                recording.append(tags, frame)
        return Path(path)
