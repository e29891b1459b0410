"""Name the tissue under a surgical laser from the sound of each pulse.

The public names load on first use, so that `lasear --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lasear.classifier import Classifier as Classifier
    from lasear.classifier import Result as Result
    from lasear.errors import LasearError as LasearError
    from lasear.frame import Frame as Frame
    from lasear.frontend import Fault as Fault
    from lasear.frontend import FrontEnd as FrontEnd
    from lasear.frontend import Pulse as Pulse
    from lasear.frontend import median_abs as median_abs
    from lasear.recording import Recording as Recording
    from lasear.recording import Tags as Tags
    from lasear.rig import Rig as Rig
    from lasear.stoprule import StopRule as StopRule

_HOMES = {
    "Classifier": "classifier",
    "Fault": "frontend",
    "Frame": "frame",
    "FrontEnd": "frontend",
    "LasearError": "errors",
    "Pulse": "frontend",
    "Recording": "recording",
    "Result": "classifier",
    "Rig": "rig",
    "StopRule": "stoprule",
    "Tags": "recording",
    "median_abs": "frontend",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lasear' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"lasear.{_HOMES[name]}"), name)
    return found
