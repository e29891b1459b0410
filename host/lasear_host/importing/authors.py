"""The data set of the paper's authors: `matrix_time/<tissue>/<tissue><specimen>.mat`."""

import re
from pathlib import Path

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import Rig
from lasear_host.importing.channel import Channel, Request

_LABELS = {"HB": "hard_bone", "SB": "soft_bone", "Fat": "fat", "Skin": "skin", "Muscle": "muscle"}
_FILE = re.compile(rf".*/matrix_time/({'|'.join(_LABELS)})/\1(\d)\.mat")
_PULSES_A_HOLE = 100
_FOLDS = 5
_RIG = Rig(gated=True, frame_us=Rig().window_us)


def is_theirs(path: Path) -> bool:
    return path.suffix == ".mat" and bool(_FILE.fullmatch(path.absolute().as_posix()))


def their_windows(paths: list[Path]) -> list[Path]:
    """Of a folder's files, the authors' windows if it has them: not their spectra."""
    theirs = [path for path in paths if is_theirs(path)]
    if len(folders := sorted({str(path.parent.parent) for path in theirs})) > 1:
        raise LasearError(f"there are several sets of windows; name one of {', '.join(folders)}")
    return theirs


def read(path: Path, request: Request) -> Channel:
    from lasear_host.importing.array_files import matlab_variables

    signal = matlab_variables(path).get(("signal",))
    if signal is None or signal.ndim != 2 or len(signal) != _RIG.window_samples:
        found = "no variable signal" if signal is None else f"a signal of shape {signal.shape}"
        raise LasearError(f"it has {found}; windows of {_RIG.window_samples} rows are expected")
    label, number = _LABELS[path.parent.name], int(path.stem[-1]) or 10
    # Their folds pair specimens 1 and 6, 2 and 7, and so on.
    shared = {
        "label": label,
        "specimen": f"{label}-{number}",
        "meta": {"fold": (number - 1) % _FOLDS},
    }
    places = [divmod(column, _PULSES_A_HOLE) for column in range(signal.shape[1])]
    return Channel(
        name="signal",
        frames=map(Frame, signal.T),
        count=len(places),
        sample_rate_hz=_RIG.sample_rate_hz,
        rig=_RIG,
        tags=[shared | {"hole": str(hole + 1), "pulse": pulse} for hole, pulse in places],
    )
