"""Units, and the names under which files state their time base."""

import re
from functools import lru_cache

# "\ufffd" is what a micro sign in a Windows code page becomes when read as UTF-8.
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "\ufffd": 1e-6, "m": 1e-3}
_PREFIXES |= {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_WORDS = {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3}
_PREFIXES |= {case(w): size for w, size in _WORDS.items() for case in (str, str.title, str.upper)}
_SPELLINGS = {
    "Hz": r"[hH][zZ]|Sa?/s|[sS][pP][sS]",
    "s": r"(?i:s|secs?|seconds?)",
    "V": r"(?i:v|volts?)",
    "A": r"A|(?i:amps?|amperes?)",
    "Pa": r"Pa|(?i:pascals?)",
}
KNOWN = tuple(_SPELLINGS)
_UNIT = re.compile(
    f"(?P<prefix>{'|'.join(_PREFIXES)})"
    f"(?:{'|'.join(f'(?P<{base}>{spelling})' for base, spelling in _SPELLINGS.items())})"
)
# No sensor gives megavolts, and nobody samples in millihertz.
_MISCASED = {"mv": "mV", "mhz": "MHz"}
_OTHER_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d<>{}", "()[]()()")
_BRACKETED = re.compile(r"(.*?)\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]")
_SUFFIXED = re.compile(r"(.+?)(?:\s+in\s+|\s*/\s*|[_ .-]|(?<=\d))([^\d\s_/.-]+)")
_CAMEL_CASE = re.compile(r"([A-Za-z][a-z]*)([A-Z][a-z]+)")

# As `key` spells them. Of several in one file, the first listed holds.
INTERVAL_KEYS = (
    *("sampleinterval", "samplinginterval", "sampleperiod", "samplingperiod", "tinterval"),
    *("deltax", "deltat", "dt", "xinc", "xincr", "xincrement", "tinc", "increment"),
    *("wfincrement", "horizinterval", "hresolution", "timestep"),
)
RATE_KEYS = (
    *("samplerate", "samplingrate", "samplefrequency", "samplingfrequency", "samplingfreq"),
    *("fs", "sr", "srate", "rate", "abtastrate"),
)
START_KEYS = ("tstart", "t0", "x0", "xorg", "xorigin", "start", "wfstartoffset")
UNIT_KEYS = (
    *("verticalunits", "verticalunit", "yunitlabel", "yunits", "yunit", "unitstring"),
    *("units", "unit"),
)
TIME_UNIT_KEYS = (
    *("horizontalunits", "horizontalunit", "xunitlabel", "xunits", "xunit", "wfxunitstring"),
    *("timeunits", "timeunit", "tunits", "tunit"),
)
TIME_NAMES = (
    *("time", "t", "times", "timestamp", "timeaxis", "timevector", "xaxis", "xvalue", "x"),
    *("zeit", "temps", "tiempo", "tempo", "tijd", "tid", "czas", "时间", "時間", "время"),
)


@lru_cache(1024)
def key(name: str) -> str:
    """A name without its case, spaces, punctuation and unit: "Sample_Rate (Hz)" is "samplerate"."""
    return re.sub(r"[\W_]+", "", name_and_unit(name)[0]).casefold()


@lru_cache(1024)
def name_and_unit(heading: str) -> tuple[str, str | None]:
    """The parts of "CH1 (mV)", "(mV)", "time_us" or "CH1V"."""
    heading = heading.translate(_OTHER_BRACKETS).strip(" #%=:")
    if found := _BRACKETED.fullmatch(heading):
        return found[1], found[2] or None
    if found := _SUFFIXED.fullmatch(heading):
        name, unit = found.groups()
        is_unit = _UNIT.fullmatch(unit) and unit != "A"  # "Channel A" is not in amperes
        if is_unit or (name.casefold() in TIME_NAMES and size_in("s", unit)):
            return name, unit
    found = _CAMEL_CASE.fullmatch(heading)
    if found and found[1].casefold() in TIME_NAMES and size_in("s", found[2]):
        return found[1], found[2]
    return heading, None


def is_in_time(heading: str) -> bool:
    """Whether a heading carries a unit of time, as "t / ms" and "(ms)" do."""
    unit = name_and_unit(heading)[1]
    return bool(unit and size_in("s", unit))


@lru_cache(1024)
def base_unit(unit: str | None) -> tuple[str | None, float]:
    """("V", 0.001) for "mV". A unit that is not known stays as it is."""
    unit = (unit or "").strip(" ()[]")
    unit = _MISCASED.get(unit.lower(), unit)
    if found := _UNIT.fullmatch(unit):
        return found.lastgroup, _PREFIXES[found["prefix"]]
    return unit or None, 1.0


def size_in(base: str, unit: str | None) -> float | None:
    """How many of `base` one `unit` is; None if it measures something else. No unit is the base."""
    if base == "s" and unit:
        unit = unit.lower()  # a header in capitals: nobody samples in megaseconds
    found, size = base_unit(unit)
    return size if found in (base, None) else None
