from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grdpg_gpu import InputError
from grdpg_gpu.readers.periods import to_duration
from grdpg_gpu.readers.text.times import Clock

INSTANT = datetime(2024, 1, 31, 13, 5, tzinfo=UTC).timestamp()


def read(cells, **options):
    return Clock(**options).read(pa.array(cells), lambda row: f"row {row}").values.tolist()


def to_time(time, option):
    return Clock().parse(time, option).values[0]


SPELLINGS = [
    "2024-01-31T13:05:00Z",
    "2024-01-31 13:05",
    "2024-01-31T18:35:00.000+05:30",
    "2024-01-31 13:05:00,000",
    "2024-01-31 08:05:00 -0500",
    "2024-01-31 13:05:00 UTC",
    "2024-01-31 13:05:00 +0000 UTC",
    "2024-01-31T13:05:00.000000000Z",
    "2024/1/31 14:05:00 CET",
    "31.01.2024 13:05",
    "1/31/2024 1:05:00 PM",
    "1/31/24 1:05 pm",
    "31/Jan/2024:14:05:00 +0100",
    "31-Jan-24 13:05",
    "Wed, 31 Jan 2024 13:05:00 GMT",
    "January 31st, 2024 at 5:05 AM PST",
    "Wed Jan 31 13:05:00 UTC 2024",
    "Wed Jan 31 2024 14:05:00 GMT+0100",
    "20240131T130500Z",
]


@pytest.mark.parametrize("text", [*SPELLINGS, "1706706300", "1.7067063e9"])
def test_each_spelling_gives_the_same_instant(text):
    assert read([text]) == [INSTANT]


def test_spellings_may_be_mixed():
    cells = [text for text in SPELLINGS if not text.startswith("1/31")]
    assert read(cells) == [INSTANT] * len(cells)


@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
    st.integers(-720, 840),
    st.sampled_from(["%d/%m/%Y %I:%M:%S.%f %p %z", "%a, %d %b %Y %H:%M:%S.%f %z"]),
)
def test_dates_agree_with_the_standard_library(moment, offset, spelling):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset)))
    assert read([moment.strftime(spelling)], order="dmy") == pytest.approx(
        [moment.timestamp()], abs=1e-5
    )


def test_one_date_settles_the_order_of_the_others():
    assert read(["01/02/2024", "13/02/2024"]) == read(["2024-02-01", "2024-02-13"])
    assert read(["01/02/2024", "02/13/2024"]) == read(["2024-01-02", "2024-02-13"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 1: the time '01/02/2024'.*--date-order"),
        (["13/02/2024", "02/13/2024"], "row 1.*does not exist, read as dmy"),
        (["2023-02-29"], "does not exist"),
        (["2024-01-31 13:05 PM"], "does not exist"),
        (["31 Foo 2024"], "does not exist"),
        (["2024-01-31 13:05 IST"], "zone"),
        (["2024-01-31", "yesterday"], "row 1: the time 'yesterday'"),
        (["13:05:00"], "13:05:00"),
        (["5", "2024-01-31"], "row 1"),
        (["5", "inf"], "row 1"),
        (["5", None], "row 1: the time is missing"),
    ],
)
def test_a_doubtful_time_is_refused_by_name(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_typed_times_are_read_in_seconds():
    moment = datetime.fromtimestamp(INSTANT, timezone(timedelta(hours=3)))
    assert read([moment]) == [INSTANT] == [to_time(moment, "--split")]
    assert to_time(np.datetime64("2024-01-31T13:05"), "--split") == INSTANT
    assert read([date(1970, 1, 2)]) == [86400] == [to_time(date(1970, 1, 2), "--split")]


def test_durations():
    spelled = ["5400", "90min", "1h30m", "1.5 hours", timedelta(minutes=90), 5400]
    assert {to_duration(text, "--window") for text in spelled} == {5400}
    for text in ["0", "-1d", "1M", "1 month", "d", "1e999"]:
        with pytest.raises(InputError, match="--window"):
            to_duration(text, "--window")
