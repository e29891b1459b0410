"""A Spectrum Instrumentation card (M2p, M4i) in FIFO multiple recording, through `spcm`."""

import math
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Annotated, Any, Literal

from msgspec import Meta

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import Rig
from lasear.sources import Event, Finished, Origin
from lasear.sources.threaded import ThreadedSource
from lasear.sources.url import Options, split_url

_PRETRIGGER_STEP = 32  # samples; also the least that a card takes
_NOTIFY_STEP_BYTES = 4096
_RING_FRAMES = 64
_WAIT_MS = 100


class SpectrumOptions(Options, frozen=True):
    channel: Annotated[int, Meta(ge=0, le=7)] = 0
    range_mv: Annotated[int, Meta(gt=0)] = 1000
    termination: Literal["high", "50"] = "high"
    coupling: Literal["dc", "ac"] | None = None  # None leaves it, as cards with no choice need
    edge: Literal["rising", "falling"] = "rising"
    trigger_mv: int = 1500


class SpectrumSource(ThreadedSource):
    def __init__(self, url: str, rig: Rig) -> None:
        self._device, self._options = split_url(url, SpectrumOptions)
        self._rig = rig
        self._spcm = _import_spcm()
        super().__init__(f"the Spectrum card {self._device}")

    def capture(self) -> Generator[Event | None, None, None]:
        spcm, rig = self._spcm, self._rig
        with self._open_card() as card:
            if card.is_demo_card():
                self.origin, self.simulated = Origin.EMULATED, True
            self._set_up(card)
            wanted = rig.samples_in(rig.pretrigger_us)
            pretrigger = _round_up(max(wanted, 1), _PRETRIGGER_STEP)
            frame = slice(pretrigger - wanted, pretrigger - wanted + rig.frame_samples)
            # The driver reports whole notify blocks. With one a frame, none waits for the next.
            segment = _round_up(frame.stop, _NOTIFY_STEP_BYTES // card.bytes_per_sample())
            ring = spcm.Multi(card)
            ring.allocate_buffer(segment, _RING_FRAMES)
            ring.notify_samples(segment)
            self._set(card, "SPC_SEGMENTSIZE", segment)
            self._set(card, "SPC_POSTTRIGGER", segment - pretrigger)
            ring.start_buffer_transfer(spcm.M2CMD_DATA_STARTDMA)
            card.start(spcm.M2CMD_CARD_ENABLETRIGGER)
            volts_per_count = self._options.range_mv / 1000 / card.max_sample_value()
            full_scale_v = (card.max_sample_value() - 1) * volts_per_count
            while True:  # not the ring's own iterator, which hides timeouts and then ends
                yield None
                with suppress(spcm.SpcmTimeout):
                    ring.wait_dma()
                heard_s = time.monotonic()
                while ring.avail_user_len() >= segment:
                    samples = ring.buffer[ring.avail_user_pos() // segment, frame, 0].copy()
                    ring.avail_card_len(segment)
                    yield Finished(Frame(samples, volts_per_count, full_scale_v), heard_s)

    @contextmanager
    def _open_card(self) -> Iterator[Any]:
        card = self._spcm.Card(self._device)
        try:
            card.open()
            yield card
        finally:
            # Card.close sends a stop first, which fails, then and when the card is collected,
            # if the card is gone or was never found.
            with suppress(self._spcm.SpcmException):
                card.stop(self._spcm.M2CMD_DATA_STOPDMA)
            card.close_handle()

    def _set_up(self, card: Any) -> None:
        spcm, options = self._spcm, self._options
        if card.function_type() != spcm.SPCM_TYPE_AI:
            raise LasearError(f"{self._name} is a {card.product_name()}, which is no digitizer")
        card.reset()
        edge = spcm.SPC_TM_POS if options.edge == "rising" else spcm.SPC_TM_NEG
        settings = {
            "SPC_CHENABLE": 1 << options.channel,
            "SPC_CARDMODE": spcm.SPC_REC_FIFO_MULTI,
            "SPC_LOOPS": 0,
            "SPC_TIMEOUT": _WAIT_MS,
            "SPC_CLOCKMODE": spcm.SPC_CM_INTPLL,
            f"SPC_AMP{options.channel}": options.range_mv,
            f"SPC_50OHM{options.channel}": int(options.termination == "50"),
            "SPC_TRIG_ORMASK": spcm.SPC_TMASK_EXT0,  # in place of the default, a software trigger
            "SPC_TRIG_EXT0_MODE": edge,
            "SPC_TRIG_EXT0_LEVEL0": options.trigger_mv,
        }
        if options.coupling:
            settings[f"SPC_ACDC{options.channel}"] = int(options.coupling == "ac")
        for register, value in settings.items():
            self._set(card, register, value)
        card.set_i(spcm.SPC_SAMPLERATE, round(self._rig.sample_rate_hz))
        self._rig.require_rate(card.get_i(spcm.SPC_SAMPLERATE), self._name)  # it picks the nearest

    def _set(self, card: Any, register: str, value: int) -> None:
        card.set_i(getattr(self._spcm, register), value)
        if (found := card.get_i(getattr(self._spcm, register))) != value:
            raise LasearError(f"{self._name} set {register} to {found} when given {value}")


def _import_spcm() -> Any:
    try:
        with redirect_stdout(sys.stderr):  # it prints its complaints
            import spcm
    except ModuleNotFoundError:
        raise
    except Exception as error:  # what it raises without the driver is a bare Exception
        raise LasearError(
            "Spectrum's driver libspcm_linux.so could not be loaded; install version 7 or newer"
        ) from error
    return spcm


def _round_up(value: int, step: int) -> int:
    return math.ceil(value / step) * step
