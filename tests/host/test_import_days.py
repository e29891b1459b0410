import pytest

from lasear import LasearError
from lasear_host.importing.days import iso_days


@pytest.mark.parametrize(
    "day",
    ["2027-02-13", "2027/2/13", "13.02.2027", "13/02/2027", "2/13/27", "13-Feb-27", "Feb 13, 2027",
     "2027-02-13 00:00:00", "2027-02-13T09:30:00Z"],
)  # fmt: skip
def test_a_date_has_one_spelling(day):
    assert iso_days([day]) == {day: "2027-02-13"}


@pytest.mark.parametrize(
    "day", ["monday", "3", "220404", "day 2", "may", "marrow 1 of 2", "1-40-50"]
)
def test_what_is_no_date_stays_a_name(day):
    assert iso_days([day]) == {day: day}


def test_the_other_dates_settle_the_order_of_day_and_month():
    assert iso_days(["01/02/2027", "13/02/2027"])["01/02/2027"] == "2027-02-01"
    assert iso_days(["01/02/2027", "02/13/2027"])["01/02/2027"] == "2027-01-02"
    assert iso_days(["01.02.2027", "02/02/2027"])["01.02.2027"] == "2027-02-01"
    with pytest.raises(LasearError, match="2027-02-01 or 2027-01-02"):
        iso_days(["01/02/2027", "2027-02-13"])
