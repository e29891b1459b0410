"""The monitor, in headless Chromium. The page's clock is driven by hand, so load cannot matter."""

import json
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest

from helpers import json_lines, refusal, ringing, spawn
from lasear import Frame, FrontEnd, Recording, Rig, Tags
from lasear.monitor import views
from lasear.monitor.server import application
from lasear.recording import LogEntry
from live_runs import until
from tones import tones, written

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=60_000)

RIG = Rig(sample_rate_hz=1e6, frame_us=900, noise_us=100, window_us=384, band_hz=(0, 250e3))
MARKUP = "<img src=x onerror=\"document.title='run'\"></text><b>"
POLL_MS = 100
COUNT_POLLS = f"""{{
    const schedule = setTimeout;
    window.polls = 0;
    window.setTimeout = (action, ms) => (polls += ms === {POLL_MS}, schedule(action, ms));
}}"""


class Writer:
    """Logs as `lasear run` does, an entry at a time."""

    def __init__(self, recording, tissues=("bone", "nerve")):
        self.recording, self.tissues = recording, tissues
        self.now = {"state": "armed", "permit": True, "reason": None}
        settings = {"model": "/m.lasear", "backend": "tflite-int8", "classes": tissues}
        settings |= {"allow": tissues[:1], "false_stop_rate": 0.05, "threshold": 5.0}
        settings |= {"source": "serial:x", "output": "file:x", "simulated": False}
        self.log("settings", settings | {"rig": msgspec.to_builtins(RIG)})
        self.log("permit", self.now)

    def log(self, kind, data, pulse_id=None):
        self.recording.log(LogEntry(kind, self.recording.log_length(), data, pulse_id))
        self.recording.commit()

    def alive(self, pedal=True):
        self.log("alive", self.now | {"link": None, "pedal": pedal})

    def pulse(self, tissue, stop=None, label=None):
        number = len(self.recording)
        frame = Frame(ringing(RIG, np.random.default_rng(number)))
        self.recording.append(Tags(specimen="s", hole="1", pulse=number, label=label), frame)
        if stop:
            self.now = {"state": "stopped", "permit": False, "reason": stop}
        shares = {name: 0.9 if name == tissue else 0.1 for name in self.tissues}
        decision = {"tissue": tissue, "probabilities": shares, "fault": None, "latency_us": 250.0}
        decision["suspect"] = tissue if stop else None
        self.log("decision", decision | self.now | {"stop_score": float(number)}, number + 1)
        if stop:
            self.log("permit", self.now)


@contextmanager
def monitoring(path):
    with spawn("monitor", path, "--port", 0, "--json") as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Screen:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.errors, self.requests = [], []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("request", lambda request: self.requests.append(request.url))
        page.clock.install(time=0)
        page.clock.pause_at(1e6)
        page.add_init_script(COUNT_POLLS)

    def open(self):
        self.page.goto(self.url)
        until(lambda: self.page.evaluate("polls"))

    def wait(self, ms):
        for _ in range(ms // POLL_MS):
            polls = self.page.evaluate("polls")
            self.page.clock.run_for(POLL_MS)
            until(lambda polls=polls: self.page.evaluate("polls") > polls)

    def shows(self, **texts):
        for name, text in texts.items():
            expect(self.page.locator(f"#{name}")).to_contain_text(text)


@pytest.fixture
def screen(browser, tmp_path):
    """A page that follows the newest recording in the test's folder."""
    with monitoring(tmp_path) as (process, url), browser.new_page() as page:
        screen = Screen(page, url)
        screen.server = process
        yield screen
    assert not screen.errors
    assert all(request.startswith(url) for request in screen.requests)


@pytest.fixture
def run(tmp_path):
    with Recording.begin(tmp_path / "run.pulses", RIG) as recording:
        yield Writer(recording)


def go_live(screen, run):
    screen.open()
    run.alive()
    screen.wait(100)
    expect(screen.page.locator("#state")).to_have_text("PERMIT")


def test_a_dead_feed_is_stale_within_a_second_and_a_pause_is_not(screen, run):
    run.pulse("bone")
    go_live(screen, run)
    for _ in range(4):
        run.alive(pedal=False)
        screen.wait(500)
        screen.shows(state="PERMIT", detail="pedal is up")
    screen.wait(400)
    screen.shows(state="STALE", reason="permit unknown")
    run.alive()
    screen.wait(100)
    screen.shows(state="PERMIT")


def test_a_killed_run_never_shows_its_last_permit(screen, run):
    run.alive()
    screen.open()
    for _ in range(9):
        assert "PERMIT" not in screen.page.inner_text("#state")
        screen.wait(100)
    screen.shows(state="STALE")


@pytest.mark.parametrize("failure", ["dies", "hangs"])
def test_a_lost_server_takes_the_permit_off_the_screen(failure, screen, run):
    go_live(screen, run)
    if failure == "dies":
        screen.server.kill()
    else:
        screen.page.route("**/api/*", lambda route: None)
    screen.page.clock.run_for(900)
    screen.shows(state="STALE")


def test_growth_during_an_outage_does_not_bring_a_dead_runs_permit_back(screen, run):
    go_live(screen, run)
    screen.page.route("**/api/*", lambda route: route.abort())
    run.alive()
    screen.wait(800)
    screen.page.unroute("**/api/*")
    screen.wait(100)
    screen.shows(state="STALE", detail="Nothing from the run")


def test_a_stop_shows_its_reason_and_any_past_pulse_its_decision(screen, run):
    for _ in range(3):
        run.pulse("bone")
    go_live(screen, run)
    permit_sign = screen.page.get_attribute("#sign-shape", "d")
    run.pulse("nerve", stop="protected tissue")
    run.pulse("nerve")
    screen.wait(100)
    screen.shows(state="STOP", reason="protected tissue", stops="pulse 3", place="pulse 4")
    assert screen.page.get_attribute("#sign-shape", "d") != permit_sign

    screen.page.click("#hole [data-id='2']")
    screen.shows(place="pulse 1", tissue="bone", confidence="90 %", decision="Permit")
    screen.shows(state="STOP", facts="250 µs", waveform="threshold", spectrum="peak at 15.6 kHz")
    screen.page.click("#stops button")
    screen.shows(place="pulse 3", tissue="nerve", decision="Stop: protected tissue")
    screen.shows(facts="Suspects")

    run.log("end", {"reason": "done", "pulses": 5})
    screen.wait(1200)
    screen.shows(state="ENDED", detail="protected tissue", place="pulse 3")
    screen.page.click("#follow")
    screen.shows(place="pulse 4")


def test_markup_stays_text(screen, tmp_path):
    with Recording.create(tmp_path / "<b>.pulses", RIG) as recording:
        run = Writer(recording, ("bone", MARKUP))
        run.pulse(MARKUP, stop=MARKUP, label=MARKUP)
        run.log("end", {"reason": MARKUP, "pulses": 1})
    screen.open()
    screen.shows(tissue=MARKUP, classes=MARKUP, facts=MARKUP, stops=MARKUP, detail=MARKUP)
    screen.shows(hole=MARKUP[:10], name="<b>.pulses")
    assert screen.page.locator("img").count() == 0


def test_a_data_set_is_browsed_marked_and_left_as_it_was(screen, tmp_path):
    pulses = [(msgspec.structs.replace(t, simulated=True), f) for t, f in tones(1, pulses=3)]
    pulses[-1] = pulses[-1][0], Frame(np.float32([]))
    pulses[-2] = pulses[-2][0], Frame(np.full(700, np.nan))
    before = written(tmp_path / "data.pulses", pulses).read_bytes()
    screen.open()
    screen.shows(state="DATA SET", tissue="skin", waveform="no samples")
    expect(screen.page.locator("#simulated")).to_be_visible()
    screen.page.keyboard.press("ArrowLeft")
    screen.shows(decision="not finite")
    screen.page.click("#earlier")
    screen.shows(tissue="fat", place="pulse 2")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_stops_of_a_real_run_are_found_at_their_pulses(tmp_path):
    data = written(tmp_path / "data.pulses", tones(pulses=30))
    json_lines("train", data, "--out", tmp_path / "run", "--max-epochs", 2)
    json_lines("export", tmp_path / "run", "--out", model := tmp_path / "m.lasear")
    source = written(tmp_path / "source.pulses", tones(1, pulses=8, seed=1))
    options = ["--allow", "bone", "--false-stop-rate", 0.5, "--record", tmp_path / "run.pulses"]
    lines = json_lines("run", model, "--source", f"replay:{source}", *options)
    first_stops = {}
    for pulse_id, line in enumerate(lines, 1):
        if not line["permit"]:
            first_stops.setdefault(line["specimen"], pulse_id)

    client = application(tmp_path / "run.pulses").test_client()
    assert first_stops
    assert [stop["id"] for stop in client.get("/api/stops").json] == [*first_stops.values()][::-1]
    assert client.get("/api/status").json["end"]["pulses"] == 24
    shown = [item["decision"]["stop_score"] for item in client.get("/api/pulse/12").json["hole"]]
    assert shown == [line["stop_score"] for line in lines[8:16]]


def test_the_plot_keeps_every_spike_and_the_front_ends_window(tmp_path):
    samples = ringing(Rig(), np.random.default_rng(0))
    samples[12_345] = 30_000
    with Recording.create(tmp_path / "a.pulses", Rig()) as recording:
        recording.append(Tags(specimen="s", hole="1", pulse=0), Frame(samples, 1e-3))
        shown = views.pulse(recording, 1)
    onset_us = FrontEnd(Rig()).process(samples).onset * 0.128
    assert shown["window_us"] == pytest.approx([onset_us, onset_us + 384])
    assert max(shown["frame"]["high"]) == pytest.approx(30)


def test_only_reading_by_a_loopback_name_is_served(tmp_path):
    def code(path, method="GET", **headers):
        request = urllib.request.Request(url + path, headers=headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            return error.code

    with monitoring(written(tmp_path / "a.pulses", tones(1, pulses=1))) as (_, url):
        assert url.startswith("http://127.0.0.1:")
        assert [code("api/pulse/3"), code("", Host="localhost:1"), code("", Host="[::1]")] == [
            200
        ] * 3
        assert code("api/status", Host="127.0.0.1.example") == 403
        assert code("api/status", "POST") == 405
        assert code("api/pulse/4") == code(f"api/pulse/{10**30}") == 404
        assert "--port" in refusal(
            "monitor", tmp_path, "--port", url.rstrip("/").rpartition(":")[2]
        )
    (other := tmp_path / "notes.txt").write_text("not a database" * 20)
    assert "not a recording" in refusal("monitor", other)
