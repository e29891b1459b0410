"""`run --permit gpio:` on a fake chip, with a scripted digitizer that turns the clock."""

import inspect
import json
import runpy
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import gpiod
import msgspec
import pytest
from gpiod.line import Bias, Direction, Value

from helpers import invoke, json_lines, refusal
from lasear.classifier import Classifier
from lasear.frame import Frame
from lasear.live import gpio, loop, session
from lasear.recording import Recording
from lasear.sources import Beginning, End, Finished, LinkChange, Origin
from live_runs import RIG, decided, sound

LINE, READBACK, PEDAL, ARM = 17, 27, 22, 23
WIRED = f"gpio:pinctrl-rp1?line=GPIO{LINE}&readback={READBACK}&pedal={PEDAL}&arm={ARM}"
REAL_CHIP = gpiod.Chip


class Board:
    """The header of a Raspberry Pi 5, which keeps a released pin's level."""

    def __init__(self):
        self.labels = {"gpiochip0": "gpio-brcmstb", "gpiochip4": "pinctrl-rp1"}
        self.levels = dict.fromkeys(range(54), False)
        self.looped_back, self.broken = True, False
        self.requested = self.config = None
        self.now_s, self.edges = 0.0, []

    def drive(self, offset, value):
        assert self.config[offset].direction is Direction.OUTPUT
        if self.levels[offset] != (high := value is Value.ACTIVE):
            self.edges.append((self.now_s, high))
        self.levels[offset] = high
        self.levels[READBACK] = high and self.looped_back


class FakeChip:
    board = None

    def __init__(self, path):
        self._name = path.rpartition("/")[2]

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_value, traceback):
        pass

    def get_info(self):
        return gpiod.ChipInfo(self._name, self.board.labels[self._name], 54)

    def line_offset_from_id(self, id):
        if not id.removeprefix("GPIO").isdigit():
            raise FileNotFoundError(2, "No such file or directory")
        if (offset := int(id.removeprefix("GPIO"))) >= 54:
            raise ValueError("line offset of out range")
        return offset

    def request_lines(self, config, consumer=None, event_buffer_size=None, output_values=None):
        self.board.requested, self.board.config = self._name, config
        for offset, settings in config.items():
            if settings.direction is Direction.OUTPUT:
                self.board.drive(offset, settings.output_value)
        return FakeRequest(self.board)


class FakeRequest:
    def __init__(self, board):
        self._board = board

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_value, traceback):
        self._board.requested = None

    def set_value(self, line, value):
        self._board.drive(line, value)

    def get_value(self, line):
        if self._board.broken:
            raise OSError(19, "No such device")
        assert self._board.config[line].bias is Bias.PULL_DOWN
        return Value(int(self._board.levels[line]))


class Script:
    """A source whose events come from a generator. Waiting for one turns the clock."""

    origin, simulated, connected = Origin.LIVE, False, True

    def __init__(self, board, rng):
        self.board, self.events, self._rng = board, iter(()), rng

    def read(self, timeout_s):
        if (event := next(self.events, End())) is None:
            self.board.now_s += timeout_s
        return event

    def close(self):
        pass

    def wait(self, seconds):
        end_s = self.board.now_s + seconds
        while self.board.now_s < end_s:
            yield None

    def hold(self, line, high, seconds=0.1):
        self.board.levels[line] = high
        yield from self.wait(seconds)

    def arm(self):
        yield from self.hold(ARM, False)
        yield from self.hold(ARM, True)
        yield from self.hold(ARM, False)

    def fire(self, tissue="bone", then_s=0.4):
        yield Finished(Frame(sound(tissue, self._rng)), self.board.now_s)
        yield from self.wait(then_s)


@pytest.fixture
def board(monkeypatch, tmp_path):
    board = Board()
    for name in board.labels:
        (tmp_path / name).touch()
    monkeypatch.setattr(gpio, "DEVICES", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", FakeChip)
    monkeypatch.setattr(FakeChip, "board", board)
    return board


@pytest.fixture
def script(board, rng, monkeypatch):
    script = Script(board, rng)
    clock = SimpleNamespace(**vars(time) | {"monotonic": lambda: board.now_s})
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(session, "open_source", lambda url, rig: script)
    return script


@pytest.fixture
def command(tone_model, folder):
    def command(permit=WIRED, source="scripted:", **rig):
        settings = msgspec.to_builtins(RIG) | {"pulse_interval_ms": 500} | rig
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items() if value)
        (folder / "rig.toml").write_text("".join(lines))
        return [
            *("run", tone_model, "--source", source, "--allow", "bone", "--permit", permit),
            *("--rig", folder / "rig.toml", "--timer-ms", 80, "--shutter-ms", 20),
            *("--socket", folder / "s", "--record", folder / "run.pulses"),
        ]

    return command


@pytest.fixture
def play(script, command, tone_model, folder):
    """Run a script. Returns the reason after each change of the permit; None is a grant."""

    def play(events, permit=WIRED):
        script.events = events
        lines = json_lines(*command(permit))
        assert not script.board.levels[LINE]
        assert script.board.requested is None
        assert decided(json_lines("classify", tone_model, folder / "run.pulses")) == decided(lines)
        with Recording.open(folder / "run.pulses") as recording:
            changes = [entry.data for _, entry in recording.entries(kind="permit")]
        assert changes[0]["reason"] == "not armed"
        return [change["reason"] for change in changes[1:] if change["state"] != "alarm"]

    return play


@pytest.mark.parametrize(
    ("fake", "real"), [(FakeChip, REAL_CHIP), (FakeRequest, gpiod.LineRequest)]
)
def test_the_fake_has_the_signatures_of_gpiod(fake, real):
    methods = [name for name, _ in inspect.getmembers(fake, inspect.isfunction)]
    for name in set(methods) - {"__init__"}:
        ours, theirs = (inspect.signature(getattr(kind, name)).parameters for kind in (fake, real))
        assert list(ours) == list(theirs)[: len(ours)]


def test_a_working_day_holds_the_timer_through_a_pause_and_drops_it_at_the_nerve(play, script):
    def day():
        yield from script.wait(1)
        assert not script.board.edges
        yield from script.arm()
        for _ in range(2):
            yield from script.wait(10)
            yield from script.hold(PEDAL, True)
            yield from script.fire()
            yield from script.hold(PEDAL, False)
        yield from script.hold(PEDAL, True)
        for _ in range(3):
            yield from script.fire("nerve")
        yield from script.wait(5)

    assert play(day()) == [None, "protected tissue"]
    rises_s = [time_s for time_s, high in script.board.edges if high]
    assert max(b - a for a, b in pairwise(rises_s)) < 0.04
    assert rises_s[-1] - rises_s[0] > 20
    assert script.board.edges[-1][0] < script.board.now_s - 5


def test_a_trigger_cable_pulled_while_firing_stops_within_an_interval_and_a_deadline(play, script):
    def pulled():
        yield from script.arm()
        yield from script.hold(PEDAL, True)
        yield from script.fire(then_s=5)

    assert play(pulled()) == [None, "pedal pressed but no pulse heard"]
    assert script.board.edges[-1][0] - (script.board.now_s - 5) == pytest.approx(0.7, abs=0.02)


def test_a_broken_pedal_wire_does_not_pass_for_a_pause(play, script):
    def broken():
        yield from script.arm()
        yield from script.fire()

    assert play(broken()) == [None, "pulse heard with the pedal up"]


def test_a_laser_faster_than_its_rig_file_says_is_stopped(play, script):
    def fast():
        yield from script.arm()
        yield from script.fire(then_s=0.1)
        yield from script.fire()

    unwired = f"gpio:pinctrl-rp1?line={LINE}&arm={ARM}"
    assert play(fast(), unwired) == [None, "pulses too fast to stop between"]


def test_only_a_deliberate_press_and_release_arms(play, script):
    def fumbling():
        yield from script.hold(ARM, True)  # since before the start
        yield from script.hold(ARM, False)
        yield from script.hold(ARM, True, 0.01)  # interference
        yield from script.hold(ARM, False)
        yield from script.hold(ARM, True, 6)  # stuck, then loose
        yield from script.hold(ARM, False)
        yield from script.hold(PEDAL, True)
        yield from script.arm()  # with the pedal down
        yield from script.hold(PEDAL, False)
        yield from script.hold(ARM, True, 1)
        assert not script.board.edges
        yield from script.hold(ARM, False)

    assert play(fumbling()) == [None, "the run has ended"]


def test_a_pin_that_does_not_follow_is_found_by_reading_it_back(play, script):
    def dead_pin():  # as on a Jetson whose pinmux is not set
        script.board.looped_back = False
        yield from script.arm()
        yield from script.arm()

    stop = "the permit output failed: it reads back low, against its setting"
    assert play(dead_pin()) == [None, stop]
    assert len(script.board.edges) == 2


def test_a_chip_that_goes_away_is_a_stop_and_no_crash(play, script):
    def gone():
        yield from script.arm()
        script.board.broken = True
        yield from script.wait(1)

    assert play(gone()) == [None, "the pedal input failed: [Errno 19] No such device"]


def test_an_emulator_that_takes_the_digitizers_place_ends_the_permit_for_good(play, script):
    def swapped():
        yield from script.arm()
        script.origin = Origin.EMULATED
        yield from script.arm()

    assert play(swapped()) == [None, "the source is no longer a live digitizer"]


def test_damage_that_a_source_did_not_report_as_an_event_still_stops(play, script, rng):
    def careless():
        yield from script.arm()
        yield from script.hold(PEDAL, True)
        yield Finished(Frame(sound("bone", rng)), script.board.now_s, damage=LinkChange.CRC)

    assert play(careless()) == [None, "link: bad checksum"]


def test_a_crash_of_the_model_leaves_the_pin_low(script, command, monkeypatch, rng):
    def crash():
        yield from script.arm()
        while not script.board.levels[LINE]:
            yield None
        monkeypatch.setattr(Classifier, "push", lambda *_: 1 / 0)
        yield Beginning(Frame(sound("bone", rng)), script.board.now_s)

    script.events = crash()
    with pytest.raises(ZeroDivisionError):
        invoke(*command(f"gpio:pinctrl-rp1?line={LINE}&arm={ARM}"))
    assert not script.board.levels[LINE]


def test_with_a_laser_an_advising_run_begins_a_hole_after_each_pause(script, tone_model):
    def two_holes():
        for tissue in ("nerve", "nerve", "nerve", "bone"):
            yield from script.fire(tissue, then_s=10)
        yield from script.wait(25)
        yield from script.fire()

    script.events = two_holes()
    lines = json_lines("run", tone_model, "--source", "scripted:", "--allow", "bone")
    assert [(line["hole"], line["pulse"], line["permit"]) for line in lines[3:]] == [
        ("1", 3, False),
        ("2", 0, True),
    ]


@pytest.mark.parametrize("number", [0, 4])
def test_the_chip_is_found_by_label_under_either_number(number, board, tmp_path):
    board.labels = dict.fromkeys(board.labels, "other") | {f"gpiochip{number}": "pinctrl-rp1"}
    (tmp_path / "gpiochip10").symlink_to(f"gpiochip{number}")  # as udev keeps an old number alive
    gpio.GpioPins(WIRED)
    assert board.requested == f"gpiochip{number}"


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_services_last_command_drives_a_pin_that_was_left_high_low(board, monkeypatch):
    board.levels[LINE] = True
    monkeypatch.setattr(sys, "argv", ["heartbeat", WIRED])
    runpy.run_module("lasear.live.heartbeat", run_name="__main__")
    assert (board.levels[LINE], board.requested) == (False, None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"permit": "gpio:pinctrl-bcm2711?line=17"}, "has gpio-brcmstb, pinctrl-rp1"),
        ({"permit": "gpio:pinctrl-rp1"}, "not of the form"),
        ({"permit": "gpio:pinctrl-rp1?line=17&pedl=22"}, "not of the form"),
        ({"permit": "gpio:pinctrl-rp1?line=17&line=18"}, "not of the form"),
        ({"permit": "gpio:pinctrl-rp1?line=17&readback=GPIO17"}, "two jobs"),
        ({"permit": "gpio:pinctrl-rp1?line=99"}, "cannot be had"),
        ({"permit": "gpio:pinctrl-rp1?line=PQ.05"}, "cannot be had"),
        ({"permit": "pin:17"}, "neither gpio:"),
        ({"source": "replay:any.pulses"}, "is replayed"),
        ({"window_us": 1000}, "another rig (window_us"),
        ({"sample_rate_hz": 2e6}, "another rig (sample_rate_hz"),
        ({"pulse_interval_ms": 100}, "must fit in"),
    ],
)
def test_what_cannot_be_trusted_is_refused(change, words, script, command, folder):
    assert words in refusal(*command(**change))
    assert not script.board.edges
    assert not (folder / "run.pulses").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [("origin", Origin.EMULATED), ("origin", Origin.REPLAYED), ("simulated", True)],
)
def test_a_source_that_is_no_laser_is_refused(name, value, script, command):
    setattr(script, name, value)
    assert "cannot drive a gpio: output" in refusal(*command())


@pytest.mark.parametrize("option", ["--rig", "--timer-ms", "--shutter-ms"])
def test_the_hardware_must_be_stated(option, script, command):
    words = command()
    del words[words.index(option) : words.index(option) + 2]
    assert "needs --rig, --timer-ms and --shutter-ms" in refusal(*words)


def test_a_model_trained_on_simulated_pulses_is_refused(slow_model, script, command):
    _, _, *options = command()
    assert "trained on simulated" in refusal("run", slow_model, *options, "--max-blind-pulses", 9)
