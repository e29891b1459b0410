"""One raw capture and its scale."""

import numpy as np
from msgspec import Struct


class Frame(Struct, frozen=True):
    """The samples that one trigger captured, as the digitizer gave them."""

    samples: np.ndarray  # one dimension; counts or volts
    volts_per_count: float = 1.0
    full_scale_v: float | None = None  # where the source states one; else the rig's holds
