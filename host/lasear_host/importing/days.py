"""One spelling for each date, so that a split by day cannot put one day on two sides."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date

from dateutil.parser import parse

from lasear.errors import LasearError

_THREE_NUMBERS = re.compile(r"(\d+)([-/.]) ?(\d+)\2 ?(\d+)")
_NAMED_MONTH = re.compile(r"(?i)(?=.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))\D*\d+\D+\d")


def iso_days(days: Collection[str]) -> dict[str, str]:
    """Each day as YYYY-MM-DD. One that is no date, such as "monday" or "3", stays a name.

    Whether 01/02/2027 has its day first is settled by the others, as 13/02/2027 does, or refused.
    """
    readings = {day: _readings(day) for day in days}
    orders = {order for found in readings.values() if len(found) == 1 for order in found}
    spelled = {}
    for day, found in readings.items():
        if len(set(found.values())) > 1:
            if len(told := orders & set(found)) != 1:
                dates = " or ".join(map(str, found.values()))
                raise LasearError(f"the day {day!r} could be {dates}; write it in that form")
            found = {order: found[order] for order in told}
        spelled[day] = str(next(iter(found.values()), day))
    return spelled


def _readings(day: str) -> dict[str, date]:
    """The dates that a text can mean, by the order of day and month that each assumes."""
    orders = {"plain": False}
    if numbers := _THREE_NUMBERS.match(day):
        if len(numbers[1]) <= 2:
            dotted = numbers[2] == "."
            orders = {"plain": True} if dotted else {"day first": True, "month first": False}
    elif not _NAMED_MONTH.match(day):
        return {}
    found = {}
    for order, dayfirst in orders.items():
        with suppress(ValueError, OverflowError):
            read = parse(day, dayfirst=dayfirst, ignoretz=True).date()
            # The parser falls back on the other order where this one gives no date.
            if order == "plain" or (numbers and read.day == int(numbers[1 if dayfirst else 3])):
                found[order] = read
    return found
