import math

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from lasear import permit as reasons
from lasear.errors import LasearError
from lasear.permit import Limits, Permit, State, Timing, Verdict

THRESHOLD = 5.0
FINE, BLIND = Verdict(stop_score=THRESHOLD), Verdict(answered=False)
TIMES = {"interval_s": 8, "deadline_s": 2, "timer_s": 2, "shutter_s": 1}


def machine(**timing):
    return Permit(THRESHOLD, Limits(timing=Timing(**TIMES | timing)))


def armed(**timing):
    permit = machine(**timing)
    assert permit.arm(0) is None
    return permit


def pulse(permit, time_s, verdict=FINE):
    permit.heard(time_s, time_s)
    permit.judged(time_s, verdict)


def reason_at(permit, time_s):
    permit.tick(time_s)
    assert permit.granted == (permit.reason is None)
    return permit.reason


def test_it_starts_inhibited_and_good_news_does_not_arm_it():
    permit = machine()
    permit.link(0, "reconnected", up=True)
    permit.judged(0, FINE)
    assert (permit.state, permit.reason) == (State.INHIBITED, reasons.NOT_ARMED)


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [
        (Verdict(stop_score=math.nextafter(THRESHOLD, 9)), reasons.PROTECTED_TISSUE),
        (Verdict(stop_score=math.nan), reasons.PROTECTED_TISSUE),
        (Verdict(unknown=True), reasons.UNKNOWN_SOUND),
        (Verdict(fault="clipped", answered=False), "faulted pulse: clipped"),
    ],
)
def test_a_stop_keeps_its_first_reason_until_the_next_arming(verdict, reason):
    permit = armed()
    pulse(permit, 1)
    assert permit.granted
    pulse(permit, 9, verdict)
    assert permit.state is State.STOPPED
    permit.link(10, "garbage", up=True)
    pulse(permit, 17)
    assert reason_at(permit, 100) == reason
    assert permit.arm(100) is None
    assert reason_at(permit, 100) is None


@pytest.mark.parametrize("limit", [0, 2, 9])
def test_only_so_many_pulses_pass_unjudged_after_each_arming(limit):
    permit = Permit(THRESHOLD, Limits(limit))
    for _ in range(2):
        permit.arm(0)
        for _ in range(limit):
            pulse(permit, 0, BLIND)
        assert permit.granted
        pulse(permit, 0, BLIND)
        assert permit.reason == reasons.UNJUDGED


def test_a_decision_is_late_from_its_deadline_on_whatever_it_says():
    permit = armed()
    permit.heard(2, since_s=1)
    assert reason_at(permit, 3) is None
    permit.judged(3.01, FINE)
    assert permit.reason == reasons.LATE


def test_a_pulse_that_waited_past_its_deadline_in_a_buffer_stops_at_once():
    permit = armed()
    permit.heard(4, since_s=1)
    assert permit.reason == reasons.LATE


def test_arming_cannot_outrun_an_overdue_decision():
    permit = armed()
    permit.heard(1, 1)
    assert permit.arm(4) == reasons.LATE
    assert not permit.granted


def test_with_no_pedal_input_the_permit_lapses_after_three_silent_intervals():
    permit = armed()
    pulse(permit, 24)
    assert reason_at(permit, 48) is None
    assert reason_at(permit, 48.01) == reasons.SILENCE
    assert reason_at(armed(), 24.01) == reasons.SILENCE


def test_of_two_missed_deadlines_the_earlier_is_the_reason():
    permit = armed()
    permit.heard(1, 1)
    assert reason_at(permit, 1000) == reasons.LATE


def test_with_a_pedal_input_a_pause_is_no_stop():
    permit = armed(has_pedal=True)
    permit.pedal(1000, down=True)
    pulse(permit, 1010)
    permit.pedal(1017, down=False)
    assert reason_at(permit, 1e6) is None


@pytest.mark.parametrize("released_s", [None, 10.5], ids=["held", "let go after a missed pulse"])
def test_firing_with_no_frame_is_a_stop(released_s):
    permit = armed(has_pedal=True)
    permit.pedal(1, down=True)
    pulse(permit, 2)
    if released_s:
        permit.pedal(released_s, down=False)
    assert reason_at(permit, 12) is None
    assert reason_at(permit, 12.01) == reasons.DEAF


def test_taps_on_the_pedal_cannot_cut_unheard():
    permit = armed(has_pedal=True)
    for time_s in range(1, 11):
        permit.pedal(time_s, down=bool(time_s % 2))
    assert reason_at(permit, 11.01) == reasons.DEAF
    assert permit.arm(12) is None
    assert reason_at(permit, 1000) is None


def test_a_tap_just_after_a_pulse_owes_a_pulse_too():
    permit = armed(has_pedal=True)
    permit.pedal(1, down=True)
    pulse(permit, 2)
    for time_s, down in ((3, False), (4, True), (5, False)):
        permit.pedal(time_s, down)
    assert reason_at(permit, 14.01) == reasons.DEAF


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("heard", [30]), ("link", ["garbage", True]), ("failure", ["stalled", False])],
)
def test_an_input_cannot_hide_a_deadline_that_passed_before_it(name, arguments):
    permit = armed()
    getattr(permit, name)(30, *arguments)
    assert permit.reason == reasons.SILENCE


def test_a_pulse_may_trail_the_pedal_by_a_deadline_but_no_more():
    permit = armed(has_pedal=True)
    permit.pedal(1, down=True)
    permit.pedal(2, down=False)
    pulse(permit, 4)
    assert reason_at(permit, 100) is None
    pulse(permit, 100)
    assert permit.reason == reasons.PEDAL_UP


@pytest.mark.parametrize(
    ("gap_s", "live", "reason"),
    [(5, True, None), (4.99, True, reasons.TOO_FAST), (0, False, None)],
)
def test_a_laser_faster_than_the_reaction_time_is_stopped(gap_s, live, reason):
    permit = armed()
    pulse(permit, 1)
    permit.heard(1 + gap_s, 1 + gap_s, live)
    assert permit.reason == reason


def test_a_pulse_after_the_shutter_should_have_closed_is_an_alarm():
    permit = armed()
    permit.link(1, "garbage", up=True)
    pulse(permit, 4)
    assert permit.state is State.STOPPED
    pulse(permit, 4.01)
    assert (permit.state, permit.reason) == (State.ALARM, "garbage")


def test_a_pulse_before_any_arming_is_an_alarm():
    permit = machine()
    pulse(permit, 0)
    assert (permit.state, permit.reason) == (State.ALARM, reasons.NOT_ARMED)


def test_arming_is_refused_while_it_could_not_be_trusted():
    permit = armed(has_pedal=True)
    permit.link(1, "unplugged", up=False)
    assert permit.arm(2) == "unplugged"
    permit.link(3, "reconnected", up=True)
    assert reason_at(permit, 3) == "unplugged"
    permit.pedal(4, down=True)
    assert permit.arm(5) == "the pedal is down"
    permit.pedal(6, down=False)
    permit.failure(7, "stalled", lasting=False)
    assert permit.arm(8) is None
    permit.failure(9, "disk full", lasting=True)
    permit.failure(9, "ended", lasting=True)
    assert permit.arm(10) == "disk full"
    assert reason_at(permit, 10) == "disk full"


def test_advice_has_no_deadline_and_no_alarm():
    permit = Permit(THRESHOLD, Limits())
    permit.arm(0)
    permit.heard(1e3, 0)
    permit.judged(1e6, FINE)
    assert permit.granted
    pulse(permit, 2e6, Verdict(unknown=True))
    pulse(permit, 3e6)
    assert permit.state is State.STOPPED


@pytest.mark.parametrize(
    "change",
    [{"deadline_s": 5.001}, {"timer_s": 0}, {"shutter_s": math.nan}, {"timer_s": math.inf}],
)
def test_times_must_be_positive_and_fit_in_one_interval(change):
    Timing(interval_s=0.3, deadline_s=0.1, timer_s=0.1, shutter_s=0.1)  # whose sum rounds upwards
    with pytest.raises(LasearError):
        Timing(**TIMES | change)


verdicts = st.just(FINE) | st.builds(
    Verdict,
    fault=st.sampled_from([None, None, "silent"]),
    answered=st.booleans(),
    unknown=st.sampled_from([False, False, True]),
    stop_score=st.sampled_from([0.0, THRESHOLD, THRESHOLD + 1, math.nan]),
)


class AnySequence(RuleBasedStateMachine):
    """`may_permit` is the specification: set by arming alone, cleared by whatever must stop."""

    @initialize(has_pedal=st.booleans())
    def start(self, has_pedal):
        self.permit = machine(has_pedal=has_pedal)
        self.replay = machine(has_pedal=has_pedal)  # is never ticked
        self.has_pedal, self.now_s = has_pedal, 0
        self.may_permit = self.broken = self.unplugged = self.down = False
        self.unjudged = self.quiet_since_s = 0
        self.undecided_since_s = self.unheard_since_s = math.inf
        self.latched = reasons.NOT_ARMED

    def feed(self, name, *arguments):
        answers = [getattr(p, name)(self.now_s, *arguments) for p in (self.permit, self.replay)]
        assert answers[0] == answers[1]
        assert (self.permit.state, self.permit.reason) == (self.replay.state, self.replay.reason)

    @rule(seconds=st.sampled_from([0.5, 1, 2, 3, 5, 8, 11, 25]))
    def wait(self, seconds):
        self.now_s += seconds
        self.permit.tick(self.now_s)

    @rule()
    def arm(self):
        self.feed("arm")
        if not (self.broken or self.unplugged or self.down):
            self.may_permit, self.latched, self.unjudged = True, None, 0
            self.quiet_since_s, self.unheard_since_s = self.now_s, math.inf
            assert self.permit.granted or self.now_s > self.undecided_since_s + 2

    @rule(waited_s=st.sampled_from([0, 0, 1, 3]), live=st.booleans())
    def hear(self, waited_s, live):
        self.feed("heard", self.now_s - waited_s, live)
        self.quiet_since_s = self.now_s
        self.unheard_since_s = self.now_s if self.down else math.inf
        if self.undecided_since_s == math.inf:
            self.undecided_since_s = self.now_s - waited_s

    @rule(verdict=verdicts)
    def judge(self, verdict):
        self.feed("judged", verdict)
        self.undecided_since_s = math.inf
        self.unjudged += not verdict.answered
        score_is_low = verdict.stop_score in (0.0, THRESHOLD)
        if verdict.fault or verdict.unknown or self.unjudged > 2 or not score_is_low:
            self.may_permit = False

    @rule()
    def move_pedal(self):
        if self.has_pedal:
            self.down = not self.down
            self.feed("pedal", self.down)
            self.unheard_since_s = self.now_s if self.down else math.inf

    @rule(up=st.sampled_from([True, True, False]))
    def link_event(self, up):
        self.feed("link", "link", up)
        self.may_permit, self.unplugged = False, not up

    @rule(lasting=st.sampled_from([False] * 5 + [True]))
    def failure(self, lasting):
        self.feed("failure", "failure", lasting)
        self.may_permit, self.broken = False, self.broken or lasting

    @invariant()
    def never_permits_unarmed_or_after_a_stop(self):
        late = self.now_s > self.undecided_since_s + 2
        deaf = self.now_s > self.unheard_since_s + 8 + 2
        silent = not self.has_pedal and self.now_s > self.quiet_since_s + 3 * 8
        if late or deaf or silent:
            self.may_permit = False
        assert self.may_permit or not self.permit.granted
        assert self.permit.granted == (self.permit.reason is None)
        assert self.latched in (None, self.permit.reason)
        self.latched, self.may_permit = self.permit.reason, self.permit.granted


TestAnySequence = AnySequence.TestCase
TestAnySequence.settings = settings(max_examples=300, stateful_step_count=40)
