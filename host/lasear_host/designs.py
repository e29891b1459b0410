"""What a network looks like and how it trains: the paper's six and our own, as data."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.features import FeatureSet, Grid
from lasear.rig import Rig

MAX_WAVES = 100
BANDS = ("low", "mid", "high")  # the thirds of the rig's band

Size = Annotated[int, Meta(ge=1, le=4096)]


class Conv(Struct, frozen=True, forbid_unknown_fields=True):
    """A convolution without padding, then ReLU, then a max pool."""

    channels: Size
    kernel: Size
    pool: Size


class Design(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A time branch, a spectrum branch or both, feeding the hidden layers; or else features."""

    name: str
    waves: Annotated[int, Meta(ge=1, le=MAX_WAVES)] = 10
    convs: tuple[Conv, ...] = ()  # the time branch, if any
    spectrum: bool = True  # whether there is a spectrum branch
    band: str | None = None  # one of BANDS, or "LOW:HIGH" in Hz; None for the rig's whole band
    mix: bool = False  # a convolution of kernel 1 across the waves' spectra
    components: Size | None = None  # principal components of each spectrum, in place of its norm
    paired: bool = False  # each wave is the mean of two successive ones
    features: FeatureSet | None = None  # with these, each wave is judged alone: see sequential.py
    hidden: tuple[Size, ...]
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    batch: Size
    rate: Annotated[float, Meta(gt=0)]

    @property
    def span(self) -> int:
        """The pulses that one full answer rests on."""
        return self.waves + self.paired

    @property
    def blind_pulses(self) -> int:
        """The usable pulses that get no answer at the start of a hole."""
        return 0 if self.features else self.span - 1

    def bins(self, rig: Rig) -> slice:
        """The part of the front end's spectrum that the network sees."""
        count = len(rig.bins)
        if self.band is None:
            return slice(0, count)
        if self.band in BANDS:
            third = BANDS.index(self.band)
            first, end = third * count // 3, (third + 1) * count // 3
        else:
            try:
                low, high = map(float, self.band.split(":"))
            except ValueError:
                raise LasearError(
                    f"the band is '{self.band}'; expected {', '.join(BANDS)} or LOW:HIGH in Hz"
                ) from None
            wanted = replace(rig, band_hz=(low, high)).bins
            first, end = max(wanted.start - rig.bins.start, 0), wanted.stop - rig.bins.start
        if first >= min(end, count):
            raise LasearError(f"the band '{self.band}' holds none of the rig's {rig.band_hz} Hz")
        return slice(first, min(end, count))

    def fitted_convs(self, samples: int) -> tuple[list[Conv], int]:
        """The convolutions, halved where a short window needs it, and the steps that they leave."""
        convs = []
        for conv in self.convs:
            kernel, pool = conv.kernel, conv.pool
            while kernel > max(samples // 2, 1):
                kernel //= 2
            while pool > samples - kernel + 1:
                pool //= 2
            convs.append(Conv(conv.channels, kernel, pool))
            samples = (samples - kernel + 1) // pool
        return convs, samples


_FCNN_FFT = Design(name="fcnn-fft", hidden=(256,) * 5, dropout=0.4370, batch=256, rate=1e-3)
PAPER = {
    design.name: design
    for design in (
        Design(name="ann", components=3, paired=True, hidden=(10,), dropout=0, batch=32, rate=0.1),
        Design(
            name="fcnn-pca", components=323, hidden=(512,) * 4, dropout=0.2918, batch=32, rate=1e-4
        ),
        _FCNN_FFT,
        replace(_FCNN_FFT, name="cnn-fft", mix=True),
        Design(
            name="cnn-time",
            convs=(Conv(8, 128, 8), Conv(16, 128, 8)),
            spectrum=False,
            hidden=(16,),
            dropout=0.3924,
            batch=256,
            rate=1e-4,
        ),
        Design(
            name="cnn-fcnn",
            convs=(Conv(10, 128, 32),),
            hidden=(128,) * 3,
            dropout=0.3619,
            batch=128,
            rate=1e-4,
        ),
    )
}
SEQUENTIAL = Design(
    name="sequential",
    spectrum=False,
    features=FeatureSet(
        grids=(
            Grid(share=1, segments=3, bands=32),
            Grid(share=1, segments=12, bands=10),
            Grid(share=0.25, segments=3, bands=16),
            Grid(share=0.25, segments=8, bands=6),
            Grid(share=0.04, segments=5, bands=3),
        ),
        floor=1e-3,
        spike_segments=8,
    ),
    hidden=(256,),
    dropout=0.5,
    batch=128,
    rate=3e-3,
)
DESIGNS = {"sequential": SEQUENTIAL} | PAPER


def design_of(model: str, waves: int | None = None, band: str | None = None) -> Design:
    """A design by its name, or from the JSON file that `lasear tune` wrote."""
    if model.lower() in DESIGNS:
        design = DESIGNS[model.lower()]
    elif Path(model).is_file():
        design = _read_tuned(Path(model)).design
    else:
        raise LasearError(
            f"there is no model '{model}'; choose {', '.join(DESIGNS)} or a file from `lasear tune`"
        )
    if waves is not None and not 1 <= waves <= MAX_WAVES:
        raise LasearError(f"{waves} waves is past the limit; choose 1 to {MAX_WAVES}")
    if band and not design.spectrum:
        raise LasearError(f"{design.name} has no spectrum branch, so it takes no band")
    return replace(design, waves=waves or design.waves, band=band or design.band)


class _Tuned(Struct):
    design: Design
    steered_by: list[str] = []


def steering_specimens(model: str) -> list[str]:
    """The specimens that steered the search for a design, and so cannot test it."""
    return [] if model.lower() in DESIGNS else _read_tuned(Path(model)).steered_by


def _read_tuned(path: Path) -> _Tuned:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Tuned)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LasearError(f"{path} is not a result of `lasear tune`: {error}") from error
