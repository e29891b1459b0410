"""The Spectrum source and the maker's own `spcm`, on top of a fake of the driver library."""

import ctypes
import functools
import gc
import queue
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

from lasear.errors import LasearError
from lasear.rig import Rig
from lasear.sources import Finished, LinkChange, Origin, open_source
from link_faults import changes, is_a, read_until

pytestmark = pytest.mark.skipif(not find_spec("spcm"), reason="needs the extra `spectrum`")
URL, RIG = "spectrum:/dev/spcm0", Rig()
TRIGGER = 1000  # where it falls in a signal
SIGNALS = np.random.default_rng(3).integers(-8192, 8192, (3, 25_000)).astype(np.int16)
OK, INVALID_HANDLE, VALUE, TIMEOUT, OVERRUN = 0, 0x9, 0x101, 0x107, 0x301


class FakeCard:
    """An M4i.44xx at the level of its registers. Put a signal or an error code in `triggers`."""

    current = None

    def __init__(self, names):
        self.names = names
        self.triggers = queue.Queue()
        self.handles = 0
        self.facts = {
            names.SPC_FNCTYPE: names.SPCM_TYPE_AI,
            names.SPC_MIINST_MAXADCVALUE: 8192,
            names.SPC_MIINST_BYTESPERSAMPLE: 2,
            names.SPC_MIINST_BITSPERSAMPLE: 14,
            names.SPC_CHCOUNT: 1,
        }
        self.registers = defaultdict(int)

    def hOpen(self, name):
        found = name.value == b"/dev/spcm0"
        self.handles += found
        return found

    def vClose(self, handle):
        self.handles -= handle

    def dwGetErrorInfo_i32(self, handle, register, value, text):
        text._obj.value = self.error

    def dwGetParam_i64(self, handle, register, value):
        value._obj.value = self.facts.get(register, self.registers[register])
        return OK

    def dwSetParam_i64(self, handle, register, value):
        n, value = self.names, value.value
        if not handle:
            return INVALID_HANDLE
        if register == n.SPC_M2CMD:
            return self.command(value)
        if register == n.SPC_DATA_AVAIL_CARD_LEN:
            at = self.registers[n.SPC_DATA_AVAIL_USER_POS]
            ctypes.memset(self.ring + at, 0x55, value)  # it is the card's again
            self.registers[n.SPC_DATA_AVAIL_USER_POS] = (at + value) % self.ring_bytes
            self.registers[n.SPC_DATA_AVAIL_USER_LEN] -= value
            return OK
        if register in (n.SPC_SEGMENTSIZE, n.SPC_POSTTRIGGER) and value % 16:
            return self.fail(VALUE, b"sizes go in steps of 16")
        if register == n.SPC_AMP0 and value not in (200, 500, 1000, 2000, 5000, 10_000):
            return self.fail(VALUE, b"no such input range")
        if register == n.SPC_SAMPLERATE:
            value = min((500_000_000 >> k for k in range(18)), key=lambda rate: abs(rate - value))
        self.registers[register] = value
        return OK

    def dwDefTransfer_i64(self, handle, kind, direction, notify, buffer, offset, length):
        if notify.value % 4096 or length.value % notify.value or buffer.value % 4096:
            return self.fail(VALUE, b"notify sizes go in steps of 4096 bytes")
        self.ring, self.ring_bytes, self.notify_bytes = buffer.value, length.value, notify.value
        return OK

    def command(self, bits):
        n, registers = self.names, self.registers
        if bits & n.M2CMD_CARD_RESET:
            registers.clear()
        if bits & n.M2CMD_CARD_START:
            segment = registers[n.SPC_SEGMENTSIZE]
            self.pretrigger = segment - registers[n.SPC_POSTTRIGGER]
            assert self.pretrigger >= 16 and self.notify_bytes == 2 * segment
            assert registers[n.SPC_CARDMODE] == n.SPC_REC_FIFO_MULTI
            assert registers[n.SPC_TRIG_ORMASK] == n.SPC_TMASK_EXT0
            assert bits & n.M2CMD_CARD_ENABLETRIGGER
        if bits & n.M2CMD_DATA_WAITDMA:
            try:
                signal = self.triggers.get(timeout=registers[n.SPC_TIMEOUT] / 1e5)
            except queue.Empty:
                return TIMEOUT
            if isinstance(signal, int):
                return self.fail(signal, b"hardware buffer overrun")
            at = self.ring + registers[n.SPC_DATA_AVAIL_USER_POS]
            gc.collect(0)  # the driver keeps only a pointer to the ring
            ctypes.memmove(at, signal[TRIGGER - self.pretrigger :].tobytes(), self.notify_bytes)
            registers[n.SPC_DATA_AVAIL_USER_LEN] += self.notify_bytes
        return OK

    def fail(self, code, text):
        self.error = text
        return code


class FakeLibrary:
    def __getattr__(self, name):
        def call(name, *arguments):
            function = getattr(FakeCard.current, name.removeprefix("spcm_"), None)
            return function(*arguments) if function else OK

        return functools.partial(call, name)


@pytest.fixture
def card():
    with mock.patch.object(ctypes.cdll, "LoadLibrary", return_value=FakeLibrary()):
        import spcm
    FakeCard.current = FakeCard(spcm)
    yield FakeCard.current
    gc.collect()
    assert FakeCard.current.handles == 0


@pytest.mark.parametrize(("pretrigger_us", "before"), [(0, 0), (50, 391)])
def test_frames_start_where_the_rig_says_and_outlive_the_ring(card, pretrigger_us, before):
    with closing(open_source(f"{URL}?range_mv=2000", Rig(pretrigger_us=pretrigger_us))) as source:
        assert (source.origin, source.simulated) == (Origin.LIVE, False)
        for signal in [*SIGNALS] * 25:
            card.triggers.put(signal)
        frames = [read_until(source, is_a(Finished))[0].frame for _ in range(75)]
    expected = SIGNALS[:, TRIGGER - before :][:, : RIG.frame_samples]
    assert np.array_equal([frame.samples for frame in frames], [*expected] * 25)
    assert (frames[0].volts_per_count, frames[0].full_scale_v) == (2 / 8192, 2 * 8191 / 8192)


def test_a_pause_of_many_timeouts_ends_nothing(card):
    with closing(open_source(URL, RIG)) as source:
        for trigger in [*[TIMEOUT] * 200, SIGNALS[0]]:
            card.triggers.put(trigger)
        assert not changes(read_until(source, is_a(Finished)))


def test_an_overrun_is_reported_and_the_card_is_set_up_again(card):
    with closing(open_source(URL, RIG)) as source:
        card.triggers.put(OVERRUN)
        card.triggers.put(SIGNALS[0])
        events = read_until(source, is_a(Finished))
    assert changes(events) == [LinkChange.UNPLUGGED, LinkChange.RECONNECTED]
    assert "overrun" in events[0].message


def test_a_demo_card_is_emulated_and_simulated(card):
    card.facts[card.names.SPC_MIINST_ISDEMOCARD] = 1
    with closing(open_source(URL, RIG)) as source:
        assert (source.origin, source.simulated) == (Origin.EMULATED, True)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("url", "rig", "message"),
    [
        ("spectrum:/dev/spcm7", RIG, "not found"),
        (URL, Rig(sample_rate_hz=1e7), "7812500 Hz, but 10000000 Hz is expected"),
        (f"{URL}?range_mv=1234", RIG, "no such input range"),
        (f"{URL}?termination=50", RIG, "set SPC_50OHM0 to 0 when given 1"),
    ],
)
def test_opening_reads_every_setting_back(card, url, rig, message):
    card.facts[card.names.SPC_50OHM0] = 0
    with pytest.raises(LasearError, match=message):
        open_source(url, rig)


def test_a_missing_driver_gives_one_line():
    script = (
        "import ctypes, lasear.cli\n"
        "def absent(name): raise OSError(name)\n"
        "ctypes.cdll.LoadLibrary = absent\n"
        "lasear.cli.main()"
    )
    command = [sys.executable, "-c", script, "check", "--source", URL]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert "libspcm_linux.so" in line
