"""Tables as people save them."""

import os
import re
from collections import deque
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streambss import StreambssError
from streambss.io.sinks.restamped import Restamped
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from streambss.io.sources.tables.resampling import LONGEST_GAP, Resampler
from support import RECORDINGS, needs_recordings, unix_only

ROWS = 300
TIMES = np.arange(ROWS) / 50
VALUES = np.round(np.c_[1500 * np.sin(3 * TIMES), np.cos(7 * TIMES), 3 * TIMES % 1], 4)
START = datetime(2026, 3, 1, 23, 59, 58, tzinfo=UTC)


def text(row="{t},{x},{y},{z}", header="time,x,y,z\n", end="\n"):
    lines = [
        row.format(t=t, k=k, ms=20 * k, x=x, y=y, z=z, date=START + timedelta(seconds=t))
        for k, (t, (x, y, z)) in enumerate(zip(TIMES, VALUES, strict=True))
    ]
    return header + end.join(lines) + end


def with_line(table, number, line):
    lines = table.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


@pytest.fixture
def read(tmp_path):
    def opened(content, suffix=".csv", size=64, **options):
        path = tmp_path / f"table{suffix}"
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_input(str(path), TableOptions(**options)) as table:
            return table, np.vstack([block.samples for block in table.blocks(size)])

    return opened


SAME_TABLE = {
    "clean": text(),
    "tabs": text().replace(",", "\t"),
    "spaces": text("  {t}   {x} {y} {z}", "# time x y z\n"),
    "semicolons and decimal commas": text().replace(",", ";").replace(".", ","),
    "quoted decimal commas": text('"{t}","{x}","{y}","{z}"').replace(".", ","),
    "mixed marks": text("{t};{x};{y};{z:.4E}", "t;x;y;z\n").replace(".", ",").replace(",0000E", ".0000E"),
    "thousands": text('{t},"{x:,}",{y},{z}'),
    "continental thousands": text("{t};{x:,};{y};{z}", "t;x;y;z\n").translate(str.maketrans(".,", ",.")),
    "a title and units": text(header="Run 7, left arm\n\ntime,x,y,z\ns,mV,mV,mV\n"),
    "no header": text(header=""),
    "numbered columns": text("{k},{t},{x},{y},{z}", ",time,0,1,2\n"),
    "Windows": ("\ufeff" + text(header="time,x,y,z\r\n", end="\r\n")).encode(),
    "an old encoding": text(header="time,x (°),y (µT),z\n").encode("cp1252"),
    "text and empty columns": text("{t},walking,{x},{y},{z},", "time,label,x,y,z,\n"),
    "milliseconds": text("{x},{y},{z},{ms}", "x,y,z,elapsedMs\n"),
    "milliseconds since 1970": text("17700000{ms:05},{x},{y},{z}", "timestamp,x,y,z\n"),
    "a clock past midnight": text("{date:%F},{date:%T.%f},{x},{y},{z}", "Date,Time,x,y,z\n"),
    "a last line cut short": text() + "5",
    "dates": text("{date},{x},{y},{z}", "when,x,y,z\n"),
    "blank lines and a second header": with_line(with_line(text(), 250, "time,x,y,z"), 40, ",,,"),
    "a total": text() + "Total,1,2,3\n",
    "a decimal comma first seen late": text("{ms};{x};{y};{z}", "t_ms;x;y;z\n").replace(".", ","),
    "a row of units": text("{ms},{x},{y},{z}", "Time,x,y,z\n(ms),(V),(V),(V)\n"),
    **{
        name: text("{ms},{x},{y},{z}", f"{name},x,y,z\n") for name in ("Time [mS]", "TIMEMS", "t (millisecs)")
    },
    "names that look like numbers": text("{ms},{x},{y},{z}", "t_ms,10Hz,20Hz,30Hz\n"),
    "comments below the header": text("{ms},{x},{y},{z}", "time_ms,x,y,z\n" + "# calibrating\n" * 4),
    "settings above the header": text("{ms},{x},{y},{z}", "Samples,300,300,300\ntime_ms,x,y,z\n"),
    "two levels of names": text("{ms},{x},{y},{z}", ",arm,arm,leg\n,x,y,z\ntime_ms,,,\n"),
    "units after names between spaces": text("{ms} {x} {y} {z}", "Time (ms) x (V) y z\n"),
    "numbers for names": text("{ms},{x},{y},{z}", "time_ms,450,550,650\n"),
    "a column called #": text("{k},{ms},{x},{y},{z}", "#,time_ms,x,y,z\n"),
    "dates beside a number with no unit": text("{ms},{date},{x},{y},{z}", "elapsed,when,x,y,z\n"),
    "dates between spaces": text("{date:%F %I:%M:%S.%f %p} {x} {y} {z}", "time x y z\n"),
    "names in the cells": text("t_ms:{ms},x:{x},y:{y},z:{z}", ""),
    "microseconds": text("{ms}000,{x},{y},{z}", "Time (µSec),x,y,z\n"),
    "nanoseconds since boot": text("2510{ms:05}000000,{x},{y},{z}", "timestamp,x,y,z\n"),
    "units in the cells": text("{ms} ms,{x} mV,{y}°C,${z}"),
    "accountants' negatives": re.sub(r"-([\d.]+)", r"(\1)", text()),
    "R's write.table": text('"{k}" {t} {x} {y} {z}', '"time" "x" "y" "z"\n'),
    "dates day first": text("{date:%d/%m/%Y %T.%f},{x},{y},{z}"),
    "dates month first, AM and PM": text("{date:%m/%d/%y %I:%M:%S.%f %p},{x},{y},{z}"),
    "dates with points": text("{date:%d.%m.%Y %T,%f};{x};{y};{z}", "Zeit;x;y;z\n"),
    "compact dates": text("{date:%Y%m%dT%H%M%S.%f},{x},{y},{z}"),
    "dates with a zone": text("{date:%m/%d/%Y %T.%f} -0500,{x},{y},{z}"),
    "pandas' durations": text("0 days 00:00:{t:09.6f},{x},{y},{z}"),
    "months by name": text("{date:%d-%b-%Y %T.%f},{x},{y},{z}"),
    "a date apart from the time": text(
        "{date:%m/%d/%Y},{date:%I:%M:%S.%f%p},{x},{y},{z}", "Date,Time,x,y,z\n"
    ),
    "a clock alone past midnight": text("{date:%T.%f},{x},{y},{z}"),
    "minutes past the hour": text("{date:%M:%S.%f},{x},{y},{z}"),
    "a message among the rows": with_line(text(), 250, "sensor reset"),
    "a repeated row": with_line(text(), 2, text().splitlines()[1]),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_spelling_gives_the_same_samples(read, name):
    table, samples = read(SAME_TABLE[name])
    np.testing.assert_array_equal(samples, VALUES)
    assert table.rate_hz == 50


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (text("{x},{y},{z}", ""), ".csv"),
        (text("{x},{y},{z}", "0,1,2\n"), ".txt"),
        (text("{k},{x},{y},{z}", "sample,x,y,z\n"), ".csv"),
        (text(header=""), ".csv"),
        (text("12:00:00.000 -> {x},{y},{z}", ""), ".txt"),
        ("".join(f"{20 * k + k % 2},{x},{y},{z}\n" for k, (x, y, z) in enumerate(VALUES)), ".log"),
        (VALUES, ".npy"),
        (np.rec.fromarrays([TIMES, *VALUES.T], names="time,x,y,z"), ".npy"),
    ],
    ids=range(8),
)
def test_a_given_rate_stands_in_for_time_stamps(read, content, suffix):
    np.testing.assert_array_equal(read(content, suffix, rate_hz=50)[1], VALUES)


def test_columns_are_chosen_by_name_or_number_and_all_are_accounted_for(read):
    content = text("{t},{k},{x},on,{y},7,{z}", "clock,n,x,state,Y,gain,z\n")
    np.testing.assert_array_equal(read(content, columns=("y", "7"), time_column="1")[1], VALUES[:, 1:])
    found = read(content)[0].summary()
    assert (found["time"], found["used"]) == ("clock", ["x", "Y", "z"])
    assert {column["name"]: column["reason"] for column in found["ignored"]} == {
        "n": "a counter",
        "state": "text",
        "gain": "constant",
    }


@pytest.mark.parametrize("mark", ["", "NA", "#N/A", "nan", "ERR"])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_few_missing_cells_are_interpolated_and_a_long_run_is_a_gap(read, caplog, mark, size):
    cells = [line.split(",") for line in text().splitlines()]
    for row in (20, 21, *range(100, 120)):
        cells[1 + row][2] = mark
    table, samples = read("\n".join(map(",".join, cells)), size=size)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(samples).any(axis=1)), np.arange(100, 120))
    np.testing.assert_allclose(samples[:100], VALUES[:100], atol=0.02)
    assert table.summary()["missing_cells"] == 22
    assert ("line 22: 'ERR' under 'y'" in caplog.text) == (mark == "ERR")
    assert "holes in 'y'" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (text("{x},{y}", "x,y\n"), {}, "no time column; give --rate"),
        (text(), {"columns": ("w",)}, "no column 'w'.*'x', 'y'"),
        (text(), {"columns": ("time", "x")}, "'time' .* holds time"),
        (with_line(text(), 280, "0.5,1,2,3"), {}, "line 280: time runs backwards"),
        (text("{date:%H:%M:%S},{x}", "time,x\n"), {}, "coarser than the samples"),
        (text("01/02/2026 00:00:{t:05.2f},{x}", "time,x\n"), {}, "several days; give --dates"),
        ("x\n" + "".join(f"{k % 7},{k}\n" for k in range(30)), {"rate_hz": 1}, "--decimal comma"),
        (with_line(text(), 250, '4.97,1,2,"3'), {}, "line 250: a quote is not closed"),
        (text("sol {k},{x}", "time,x\n"), {}, "neither numbers nor stamps"),
        (text("{k}0000000,{x}", "time,x\n"), {}, "steps of 1e.07, in an unknown unit; give --time-unit"),
        (text("{k},{x}", "time (ticks),x\n"), {}, "unknown unit"),
        (
            "time,x\n" + "".join(f"{k // 60:02}:{k % 60:02},{k % 7}\n" for k in range(99)),
            {},
            "hours or minutes",
        ),
        (
            "t_s;x\n" + "".join(f"{k};{987 + k * k:_}\n" for k in range(30)).replace("_", "."),
            {},
            "line 6: the point in 1.003",
        ),
        (text("-{t},{x}", "time,x\n"), {}, "does not rise"),
        (text("{ms},{x}", "time,x\n"), {"rate_hz": 50}, "name their unit"),
        (
            "time,x\n" + "".join(f'{k},"1,{k * k:03}"\n' for k in range(30)),
            {},
            "line 2: the comma in 1,000 may mark",
        ),
        (text().replace(".", ","), {}, "decimal marks"),
        (text("{t},{x},{y} V", "t,x,y\n").replace("1 V", "1 mV"), {}, "mV' under 'y' .* in one unit"),
        ("t,x\n" + "".join(f"{k // 10 + k / 1e4},{k % 7}\n" for k in range(99)), {}, "in bursts"),
        (text(), {"model_columns": ("x", "w")}, "a column 'w', which .* lacks"),
        (text("{t},{x},", "t,x,y\n"), {"columns": ("y",)}, "hold no values"),
        (text().encode("utf-16"), {}, "CSV UTF-8"),
        ("Dear diary,\nnothing moved.\n", {}, "no column of numbers"),
        (text("{t}" + ",{y}" * 257, ""), {}, "257 columns"),
        ("1," * 100_000, {}, "give each sample a row"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, options, cause):
    with pytest.raises(StreambssError, match=cause):
        read(content, **options)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(VALUES.T, "transpose"), (np.zeros((4, 2, 2)), "shape"), (np.array([print]), "numpy.save")],
)
def test_an_unfit_array_is_refused(read, array, cause):
    with pytest.raises(StreambssError, match=cause):
        read(array, ".npy", rate_hz=50)


def test_a_long_pause_is_a_gap_of_bounded_length(read):
    _, samples = read(text() + text("864{t:08.4f},{x},{y},{z}", ""))
    assert np.isnan(samples[:, 0]).sum() == LONGEST_GAP - 1
    np.testing.assert_array_equal(samples[-ROWS:], VALUES)


@pytest.mark.parametrize("line", ["walk,NA,NA,NA", ",,,", "ERR,ERR,ERR,ERR"])
def test_a_row_with_no_values_keeps_its_place_in_time_unless_it_is_the_last(read, line):
    content = with_line(text("walk,{x},{y},{z}", "label,x,y,z\n"), 100, line) + ",,,\n"
    np.testing.assert_array_equal(np.delete(read(content, rate_hz=50)[1], 98, axis=0), VALUES)


def test_a_rising_temperature_is_not_the_clock(read):
    table, _ = read("T,time_s,x\n" + "".join(f"{20 + k**0.5:.3f},{k},{k % 7}\n" for k in range(50)))
    assert (table.rate_hz, table.labels) == (1, ["T", "x"])


def test_a_decimal_mark_that_shows_late_holds_for_the_rows_before(read):
    values = np.r_[np.zeros(250), np.full(20, 1.677), 0.5]
    rows = "".join(f"{k}\t{value:g}\n" for k, value in enumerate(values))
    np.testing.assert_array_equal(read("t_s\tx\n" + rows.replace(".", ","))[1][:, 0], values)


@pytest.mark.parametrize(
    ("cell", "options", "step_s", "began_s"),
    [
        (lambda k: f"{8 + k // 60}:{k % 60:02}", {}, 60, 8 * 3600),
        (lambda k: f"{k // 60}:{k % 60:02}", {"time_unit": "min"}, 1, 0),
        (lambda k: f"{11 + k // 60}:{k % 60:02} {'AP'[k >= 60]}M", {}, 60, 11 * 3600),
        (lambda k: f"{45322 + k / 86_400:.10f}", {}, 1, datetime(2024, 1, 31, tzinfo=UTC).timestamp()),
        (lambda k: f"{45322 + k / 288:.10f}", {}, 300, datetime(2024, 1, 31, tzinfo=UTC).timestamp()),
        (lambda k: f"{45322 + k / 100:.2f}", {}, 0.01, 45322),
        (lambda k: f"{(k + 1400) % 1440 / 1440:.9f}", {}, 60, 84_000),
        (
            lambda k: f"{719_529 + 19_753 + k / 1440:.8f}",
            {},
            60,
            datetime(2024, 1, 31, tzinfo=UTC).timestamp(),
        ),
        (lambda k: f"09{30 + k // 60}{k % 60:02}", {}, 1, 34_200),
        (lambda k: f"1970010200{k // 60:02}{k % 60:02}", {}, 1, 86_400),
        (lambda k: f"19700102{k // 60:02}{k % 60:02}", {}, 60, 86_400),
        (lambda k: f"{k}0000000", {"time_unit": "ns"}, 0.01, 0),
        (lambda k: f"1/2/1970 0:{k // 60}:{k % 60:02}", {"dates": "day-first"}, 1, 31 * 86_400),
        (lambda k: f"1/2/1970 00:{k // 60:02}:{k % 60:02}", {"dates": "month-first"}, 1, 86_400),
    ],
    ids=range(14),
)
def test_stamps_give_their_true_step_and_start(read, cell, options, step_s, began_s):
    table, samples = read("time,x\n" + "".join(f"{cell(k)},{k % 7}.5\n" for k in range(100)), **options)
    assert (table.rate_hz, table.began_s) == (pytest.approx(1 / step_s), pytest.approx(began_s, abs=1e-3))
    np.testing.assert_allclose(samples[:, 0], np.arange(100) % 7 + 0.5, atol=1e-3)


def test_thousands_points_are_read_when_told_or_shown(read):
    counts = 987 + np.arange(30) ** 2
    rows = "".join(f"{k};{count:_}\n" for k, count in enumerate(counts)).replace("_", ".")
    np.testing.assert_array_equal(read("t;x\n" + rows, decimal="comma", time_column="t")[1][:, 0], counts)
    np.testing.assert_array_equal(read("t;x\n" + rows.replace(";", ",5;"))[1][:, 0], counts)


def test_a_workbook_gives_its_sheet_of_data(tmp_path):
    stamps = pd.date_range("2026-03-01 23:59:58", periods=ROWS, freq="20ms")
    frame = pd.DataFrame({"when": stamps, **dict(zip("xyz", VALUES.T, strict=True))})

    def samples_of(sheets, **options):
        with pd.ExcelWriter(tmp_path / "rig.xlsx") as workbook:
            for name, sheet in sheets.items():
                sheet.to_excel(workbook, sheet_name=name, index=False, startrow=1)
        with open_input(str(tmp_path / "rig.xlsx"), TableOptions(**options)) as table:
            assert (table.rate_hz, table.labels) == (50, ["x", "y", "z"])
            return np.vstack([block.samples for block in table.blocks(64)])

    np.testing.assert_array_equal(samples_of({"notes": pd.DataFrame(["run 7"]), "data": frame}), VALUES)
    np.testing.assert_array_equal(samples_of({"a": frame, "b": frame[100:]}, sheet="b"), VALUES[100:])
    with pytest.raises(StreambssError, match="'a', 'b'; choose one with --sheet"):
        samples_of({"a": frame, "b": frame})


def piped(content, **options):
    outlet, inlet = os.pipe()
    with os.fdopen(inlet, "w") as pipe:
        pipe.write(content)
    with (
        os.fdopen(outlet),
        open_input(f"/dev/fd/{outlet}", TableOptions(is_whole=False, is_live=True, **options)) as table,
    ):
        return np.vstack([block.samples for block in table.blocks(1)])


@unix_only
@pytest.mark.parametrize("name", ["clean", "continental thousands", "dates", "units in the cells", "a total"])
def test_a_live_pipe_gives_the_files_samples(name):
    np.testing.assert_array_equal(piped(SAME_TABLE[name]), VALUES)


@unix_only
def test_a_live_pipe_does_not_guess_a_mark_that_its_first_rows_left_open():
    idle = "t_s\tx\n" + "".join(f"{k}\t0\n" for k in range(50))
    assert piped(idle + "50\t0,5\n51\t1,677\n")[-1] == 1.677
    with pytest.raises(StreambssError, match="line 52: the comma in 1,677"):
        piped(idle + "50\t1,677\n51\t0,5\n")


@pytest.mark.parametrize(("rate_hz", "size"), [(100, 7), (130, 5000)])
def test_a_lower_rate_keeps_what_it_can_hold_and_nothing_aliases(read, rate_hz, size):
    times = np.arange(4000) / 1000
    table = np.rec.fromarrays([times, *np.sin(2 * np.pi * np.outer([5, 95], times))], names="time,slow,fast")
    samples = read(table, ".npy", size, rate_hz=rate_hz)[1]
    expected = np.sin(2 * np.pi * 5 * np.arange(4 * rate_hz) / rate_hz)
    np.testing.assert_allclose(samples[20:-20], np.c_[expected, 0 * expected][20:-20], atol=1e-3)
    assert np.isfinite(samples).all()


@pytest.mark.parametrize("quick_rows", [300, 6000])
def test_a_logger_that_slows_down_gives_rows_in_proportion_to_its_own(read, quick_rows):
    times = np.r_[np.arange(quick_rows) / 100, 60 * np.arange(2, 10_002 - quick_rows)]
    table = np.rec.fromarrays([times, np.sin(np.arange(10_000))], names="time,x")
    assert 9000 < len(read(table, ".npy")[1]) < 15 * len(table)


class Kept(list):
    def write(self, time_s, values, sources):
        self.extend(np.c_[time_s, values])


@given(st.integers(0, 999), st.integers(1, 40))
def test_uneven_samples_go_to_an_even_grid_and_come_back_at_their_own_instants(seed, pieces):
    times = 1e6 + np.cumsum(np.random.default_rng(seed).uniform(0.002, 0.03, 200))
    resampler, stamps, kept, made = Resampler(100, 0.01, 1), deque(), Kept(), 0
    restamped = Restamped(kept, 100, stamps)
    for part in np.array_split(times, pieces):
        places, rows = resampler.push(part, np.sin(part)[:, None])
        stamps.append(np.stack([places, part]))
        grid_s, made = (made + np.arange(len(rows))) / 100, made + len(rows)
        np.testing.assert_allclose(rows[:, 0], np.sin(times[0] + grid_s), atol=2e-4)
        restamped.write(grid_s, rows, {"A": ("A1",)})
    restamped.finish()
    np.testing.assert_array_equal(np.array(kept)[:, 0], times)
    np.testing.assert_allclose(np.array(kept)[:-5, 1], np.sin(times[:-5]), atol=2e-4)


@needs_recordings
def test_a_real_logger_with_uneven_stamps_leaves_no_gap(read):
    table, samples = read((RECORDINGS / "tables/imu.csv").read_bytes(), size=5000)
    assert (table.rate_hz, table.channels) == (pytest.approx(100, rel=0.01), 9)
    assert (len(samples) / table.rate_hz, np.isfinite(samples).all()) == (pytest.approx(135.3, abs=0.1), True)
