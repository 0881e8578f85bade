from datetime import date, time, timedelta

import pytest

from validator.errors import InputError
from validator.study.dates import read_dates, read_times


def read(*texts):
    return list(read_dates(dict.fromkeys(texts, "here")).values())


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-04", "2026/3/4", "20260304", "2026.03.04", "2026_03_04", "2026-03-04T09:30:00Z", "2026-03-04_0930"),
        *("2026-03-04 9:30 PM", "4.3.2026", "04.03.26", "4. 3. 2026", "4 March 2026", "March 4th, 2026", "04-Mar-26"),
        *("Wed, 4 Mar 2026", "Mar. 4, 2026", "2026年3月4日", "２０２６-０３-０４", "2026-Mar-04", "04Mar2026"),
    ],
)
def test_a_date_is_read_as_people_type_it(text):
    assert read(text) == [date(2026, 3, 4)]


def test_the_other_dates_of_a_list_settle_the_order():
    assert read("03/04/2026", "25/04/2026")[0] == date(2026, 4, 3)
    assert read("3/4/26", "4/25/26")[0] == date(2026, 3, 4)
    assert read("14/03/26", "21/03/26", "04/04/26")[0] == date(2026, 3, 14)
    assert read("05/05/2026") == [date(2026, 5, 5)]


@pytest.mark.parametrize(
    "texts",
    [
        ("03/04/2026",),
        ("03/04/2026", "2026-04-25"),
        ("03/04/2026", "25/04/2026", "04/26/2026"),
        ("26-03-04", "26-03-18"),
    ],
)
def test_an_ambiguous_date_is_refused_by_name(texts):
    with pytest.raises(InputError, match=f'"{texts[0]}" is ambiguous'):
        read(*texts)


@pytest.mark.parametrize("text", ["2026-09", "2026-02-30", "46085", "March", "2026-13-01", "0226-03-04", "visit 1 2"])
def test_what_is_no_date_is_refused(text):
    with pytest.raises(InputError, match="is not a date"):
        read(text)


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y.%m.%d", "%y/%m/%d"])
@pytest.mark.parametrize("step", [7, None], ids=["weekly", "monthly"])
def test_a_short_year_that_comes_first_is_never_read_as_the_day(form, step):
    monthly = [date(2025 + month // 12, month % 12 + 1, 15) for month in range(3, 16)]
    days = [date(2025, 4, 7) + timedelta(step * visit) for visit in range(13)] if step else monthly
    with pytest.raises(InputError, match="is ambiguous"):
        read(*(f"{day:{form}}" for day in days))


@pytest.mark.parametrize("day", [1, 15, 20])
def test_monthly_visits_with_a_short_year_at_the_end_are_read(day):
    days = [date(2024 + month // 12, month % 12 + 1, day) for month in range(3, 16)]
    assert read(*(f"{one:%d.%m.%y}" for one in days)) == days


@pytest.mark.parametrize(
    ("typed", "clock"),
    [
        ("", None),
        (" 08:10", time(8, 10)),
        ("T14-30", time(14, 30)),
        ("_0810", time(8, 10)),
        (" 2:30 PM", time(14, 30)),
        (" 12:05 am", time(0, 5)),
        ("T14:30:15.2+01:00", time(14, 30, 15)),
    ],
)
def test_a_date_may_have_a_time(typed, clock):
    text = f"2026-03-14{typed}"
    assert read_times({text: "here"}) == {text: (date(2026, 3, 14), clock)}


def test_an_impossible_time_is_refused():
    with pytest.raises(InputError, match="no such time"):
        read_times({"2026-03-14 25:10": "here"})
