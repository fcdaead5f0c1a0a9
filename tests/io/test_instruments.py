import re
import sys
import tracemalloc
from datetime import UTC, datetime

import edfio
import mne
import numpy as np
import pytest
import scipy.io

from streambss.core.errors import StreambssError
from streambss.io.sinks.instrument_file import check_recording_output, write_recording
from streambss.io.sources.instruments import recording
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from support import RECORDINGS, needs_recordings, read_csv, run, scene, summary

NAMES, BEGAN = ("Fz", "Cz", "Pz"), datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
MICROVOLTS = np.random.default_rng(0).integers(-2000, 2000, (1000, 3)) / 10  # 10 s at 100 Hz
CODES = np.arange(1000) % 250 // 240 * 7.0


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recording, "READ_VALUES", 2**11)
    with mne.use_log_level("error"):
        yield


def read(name, size=170, **options):
    with open_input(str(name), TableOptions(**options)) as source:
        samples = np.vstack([block.samples for block in source.blocks(size)])
    assert len(samples) == source.length
    return source, samples


def ignored(source):
    return {column["name"]: column["reason"] for column in source.summary()["ignored"]}


def eeg():
    """With a stimulus channel, a montage, an annotation, and a first sample that is not at 0."""
    info = mne.create_info([*NAMES, "Trigger"], 100, ["eeg", "eeg", "eeg", "stim"])
    raw = mne.io.RawArray(np.c_[MICROVOLTS * 1e-6, CODES].T, info, first_samp=300)
    raw.set_meas_date(BEGAN).set_annotations(mne.Annotations([2], [0.5], ["Blinzeln ü"]))
    return raw.set_montage(
        mne.channels.make_dig_montage(dict(zip(NAMES, 0.09 * np.eye(3), strict=True)), coord_frame="head")
    )


def save(name):
    if name.endswith((".fif", ".gz")):
        eeg().save(name)
    elif name.endswith(".set"):
        eeg().export(name)
    else:
        edf(name)
    return name


def edf(name="rec.edf", others=()):
    kind, signal = (edfio.Bdf, edfio.BdfSignal) if name.endswith(".bdf") else (edfio.Edf, edfio.EdfSignal)
    signals = [
        signal(x, 100, label=label, physical_dimension="uV")
        for label, x in zip(NAMES, MICROVOLTS.T, strict=True)
    ]
    signals.append(signal(CODES, 100, label="Trigger", physical_range=(0, 255), digital_range=(0, 255)))
    began = {"recording": edfio.Recording(startdate=BEGAN.date()), "starttime": BEGAN.time()}
    kind([*signals, *others], annotations=[edfio.EdfAnnotation(2, 0.5, "Blinzeln ü")], **began).write(name)
    return name


def several_rates():
    rates = {"Resp": 10, "Snore": 200}
    return edf(
        others=[
            edfio.EdfSignal(np.sin(np.arange(10 * hz)), hz, label=name, physical_dimension="cmH2O")
            for name, hz in rates.items()
        ]
    )


def paused(path):
    """The last record begins 30 s late."""
    data = path.read_bytes().replace(b"DF+C", b"DF+D").replace(b"+9\x14\x14\0\0", b"+39\x14\x14\0")
    path.write_bytes(data)
    return path


def wfdb_record(folder, name="rec", digital=None, forms=("16",) * 3, frames=1000):
    digital = np.rint(10 * MICROVOLTS) if digital is None else digital
    digital.astype("<i2").tofile(folder / f"{name}.dat")
    units = zip(forms, ("mV", "mV", "mmHg"), NAMES, strict=False)
    lines = [f"{name}.dat {form} 10/{unit} 16 0 0 0 0 {label}" for form, unit, label in units]
    (folder / f"{name}.hea").write_text(
        "\n".join([f"{name} {len(forms)} 100 {frames} 09:30:00 31/01/2024", *lines, ""])
    )
    return name


def set_with_fdt(folder):
    fields = {key: value for key, value in scipy.io.loadmat(save("rec.set")).items() if key[0] != "_"}
    fields["data"].T.astype("<f4").tofile(folder / "rec.fdt")
    scipy.io.savemat("rec.set", {**fields, "data": "rec.fdt"}, appendmat=False)
    return "rec.set"


@pytest.mark.parametrize(
    ("name", "unit"), [("a.edf", "uV"), ("a.bdf", "uV"), ("a.fif", "V"), ("a.fif.gz", "V"), ("a.set", "µV")]
)
def test_each_format_gives_its_channels_in_their_own_unit_and_says_nothing(name, unit, tmp_path, capfd):
    path = tmp_path / save(name)
    with mne.use_log_level("info"):
        for source, samples in read(path), read(path.rename(name.upper())):
            assert (source.rate_hz, source.mode, source.channel_names) == (100, "sensors", NAMES)
            assert (source.units, source.notes, ignored(source)["Trigger"]) == ([unit] * 3, [], "stimulus")
            np.testing.assert_allclose(samples * (1e6 if unit == "V" else 1), MICROVOLTS, atol=0.01)
    assert capfd.readouterr() == ("", "")


def test_channels_are_chosen_by_name_by_number_or_by_a_model():
    (raw := eeg()).info["bads"] = ["Cz"]
    raw.save("a.fif")
    assert ignored(read("a.fif")[0]) == {"Cz": "marked bad", "Trigger": "stimulus"}
    np.testing.assert_allclose(
        read("a.fif", columns=("4", "fz"))[1], np.c_[CODES, MICROVOLTS[:, 0] / 1e6], 1e-6
    )
    source, samples = read("a.fif", model_columns=("Pz", "Cz"))
    np.testing.assert_allclose(samples, MICROVOLTS[:, [2, 1]] / 1e6, 1e-6)
    assert source.notes == ["'Cz' is used although it is marked bad"]
    with pytest.raises(StreambssError, match="learnt with a column 'Oz'"):
        read("a.fif", model_columns=("Pz", "Oz"))


def test_channels_at_other_rates_are_left_out_or_read_at_their_own():
    source, samples = read(name := several_rates())
    assert ignored(source) == {
        "Trigger": "stimulus",
        "Resp": "at 10 Hz",
        "Snore": "at 200 Hz",
        "EDF Annotations": "annotations",
    }
    np.testing.assert_allclose(samples, MICROVOLTS, atol=0.01)
    source, samples = read(name, columns=("Resp",))
    assert (source.rate_hz, source.units) == (10, ["cmH2O"])
    np.testing.assert_allclose(samples[:, 0], np.sin(np.arange(100)), atol=1e-4)
    with pytest.raises(StreambssError, match="'Fz' is at 100 Hz and 'Resp' at 10 Hz"):
        read(name, columns=("Fz", "Resp"))


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_a_pause_keeps_its_time_and_its_place_in_the_written_file(name, tmp_path):
    source, samples = read(paused(tmp_path / edf(name)))
    expected = np.r_[MICROVOLTS[:900], np.full((3000, 3), np.nan), MICROVOLTS[900:]]
    np.testing.assert_allclose(samples, expected, atol=0.01)
    assert source.notes == ["it has 1 pause(s), of 30.0 s in all"]
    write_recording(out := tmp_path / f"out{name}", source, -samples)
    np.testing.assert_allclose(read(out)[1], -expected, atol=0.02)
    with pytest.raises(StreambssError, match="its pauses"):
        check_recording_output(tmp_path / "out.fif", source)


def test_wfdb_is_found_by_any_of_its_names_and_a_table_beside_it_stays_a_table(tmp_path):
    wfdb_record(tmp_path)
    for name in "rec", "rec.hea", "rec.dat":
        source, samples = read(name)
        assert (source.channel_names, source.units) == (NAMES, ["mV", "mV", "mmHg"])
        np.testing.assert_allclose(samples, MICROVOLTS)
    for name in "rec.hea", "rec.dat":
        (tmp_path / name).rename(tmp_path / name.replace("hea", "HEA").replace("dat", "DAT"))
    np.testing.assert_allclose(read("rec.DAT")[1], MICROVOLTS)
    np.savetxt("table.dat", MICROVOLTS)
    (tmp_path / "table.hea").write_text("notes on the table")
    with open_input("table.dat", TableOptions(rate_hz=7)) as table:
        assert (table.rate_hz, table.channels) == (7, 3)


def test_wfdb_marks_segments_and_several_samples_a_frame(tmp_path):
    digital, expected = np.rint(10 * MICROVOLTS), MICROVOLTS.copy()
    digital[40:50, 1], expected[40:50, 1] = -(2**15), np.nan
    wfdb_record(tmp_path, "part", digital)
    (tmp_path / "whole.hea").write_text("whole/3 3 100 2070\npart 1000\n~ 70\npart 1000\n")
    source, samples = read("whole")
    np.testing.assert_allclose(samples, np.r_[expected, np.full((70, 3), np.nan), expected])
    assert source.summary()["missing_cells"] == 230
    assert "'Cz' lacks 90 sample(s)" in source.notes[0]
    source, samples = read(wfdb_record(tmp_path, forms=("16x2", "16")))
    assert (source.rate_hz, ignored(source)) == (200, {"Cz": "at 100 Hz"})
    np.testing.assert_allclose(samples[:, 0], MICROVOLTS[:, :2].ravel())


@pytest.mark.parametrize("name", ["rec.edf", "rec.bdf", "rec.fif", "rec.fdt", "rec.dat"])
def test_a_file_that_is_cut_short_gives_what_it_has_and_says_so(name, tmp_path):
    {"rec.fdt": set_with_fdt, "rec.dat": wfdb_record}.get(name, lambda _: save(name))(tmp_path)
    whole = read(name)[1]
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-2001])
    source, samples = read(name)
    assert 600 <= len(samples) < 1000
    np.testing.assert_equal(samples, whole[: len(samples)])
    assert source.notes == [
        f"it is cut short or damaged: only its first {len(samples) / 100:.1f} s can be read"
    ]


def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, monkeypatch):
    (epochs := mne.make_fixed_length_epochs(eeg(), 2, preload=True)).save("cut-epo.fif")
    epochs.export("cut.set")
    set_with_fdt(tmp_path), wfdb_record(tmp_path)
    (tmp_path / "rec.fdt").unlink()
    (tmp_path / "rec.dat").rename("alone.dat")
    (tmp_path / edf("a.bdf")).rename("misnamed.edf")
    (tmp_path / "junk.edf").write_text("junk" * 100)
    (tmp_path / "empty.fif").touch()
    mne.io.RawArray(np.ones((300, 9)), mne.create_info([f"E{k}" for k in range(300)], 100)).save("wide.fif")
    causes = {
        "cut-epo.fif": "not in epochs",
        "cut.set": "not in epochs",
        "rec.set": "rec.fdt",
        "rec.hea": "rec.dat",
        "alone.dat": "give the .hea",
        "misnamed.edf": "holds BDF",
        "junk.edf": "undamaged",
        "empty.fif": "no samples",
        "absent.edf": "check the path",
        "wide.fif": "at most 256",
    }
    for name, cause in causes.items():
        with pytest.raises(StreambssError, match=re.escape(cause)):
            read(name)
    assert read("wide.fif", columns=("290-300",))[1].shape == (9, 11)
    with pytest.raises(StreambssError, match="drop --rate"):
        read("wide.fif", rate_hz=50)
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(StreambssError, match="pip install mne"):
        read("wide.fif")


def test_a_long_file_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "READ_VALUES", 2**16)
    values = np.sin(np.arange(2_000_000))
    edfio.Edf([edfio.EdfSignal(values, 10_000, label=name) for name in NAMES]).write("long.edf")
    read(edf())  # so that the imports are not counted
    tracemalloc.start()
    with open_input("long.edf", TableOptions()) as source:
        assert sum(len(block.samples) for block in source.blocks(5000)) == len(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "long.edf").stat().st_size / 2


@pytest.mark.parametrize("out", ["out.fif", "OUT.EDF", "out.bdf"])
@pytest.mark.parametrize("name", ["a.edf", "a.fif.gz", "a.set"])
def test_a_written_recording_has_the_new_samples_and_keeps_the_rest(name, out, tmp_path):
    with open_input(save(name), TableOptions(columns=("Pz", "Fz"))) as source:
        cleaned = 3 * np.vstack([block.samples for block in source.blocks(400)])
        cleaned[:10] = np.nan
        write_recording(tmp_path / out, source, cleaned)
    raw, expected = mne.io.read_raw(out), MICROVOLTS.copy()
    expected[10:, [0, 2]] *= 3
    assert (raw.ch_names, raw.info["sfreq"]) == ([*NAMES, "Trigger"], 100)
    np.testing.assert_allclose(raw.get_data(NAMES).T * 1e6, expected, atol=0.03)
    (note,) = raw.annotations
    assert (note["onset"] - raw.first_time, note["duration"], note["description"]) == (2, 0.5, "Blinzeln ü")
    if name != "a.set":  # which has no start time, and holds codes as if they were microvolts
        np.testing.assert_equal(raw.get_data("Trigger")[0], CODES)
        assert (raw.info["meas_date"] - BEGAN).total_seconds() + raw.first_time == 3 * (name != "a.edf")
    if (name, out) == ("a.fif.gz", "out.fif"):
        np.testing.assert_allclose(raw.get_montage().get_positions()["ch_pos"]["Cz"], [0, 0.09, 0], 1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {name, out}


def test_edf_to_edf_changes_only_the_used_channels(tmp_path):
    source, samples = read(name := several_rates())
    write_recording(out := tmp_path / "out.edf", source, samples * [1, 0.5, 1])
    pairs = zip(edfio.read_edf(name).signals, edfio.read_edf(out).signals, strict=True)
    assert [new.label for old, new in pairs if not np.array_equal(old.data, new.data)] == ["Cz"]
    with pytest.raises(StreambssError, match=r"several rates; write \.edf"):
        check_recording_output(tmp_path / "out.fif", source)


def test_wfdb_is_written_with_its_units_its_start_and_its_missing_samples(tmp_path):
    digital = np.rint(10 * MICROVOLTS)[:950]
    digital[100:200], digital[300:310, 2] = -(2**15), -(2**15)
    source, samples = read(wfdb_record(tmp_path, digital=digital, frames=950))
    write_recording(tmp_path / "out.fif", source, samples)
    np.testing.assert_allclose(read("out.fif")[1], samples * [1e-3, 1e-3, 1], 1e-6)
    write_recording(tmp_path / "out.edf", source, samples)
    written, again = read("out.edf")
    assert (written.units, edfio.read_edf("out.edf").startdatetime) == (
        source.units,
        BEGAN.replace(tzinfo=None),
    )
    np.testing.assert_allclose(again[:, :2], np.r_[samples[:, :2], np.full((50, 2), np.nan)], atol=0.01)
    assert (3, 0.1, "missing Pz") in edfio.read_edf("out.edf").annotations


def test_teslas_at_an_odd_rate_survive_edf_and_a_failure_leaves_the_old_file(tmp_path):
    info = mne.create_info(list(NAMES), 600.614990234375, ["mag", "grad", "misc"])
    mne.io.RawArray(MICROVOLTS.T * [[1e-15], [1e-15], [1]], info).save("meg.fif")
    source, samples = read("meg.fif")
    write_recording(out := tmp_path / "out.edf", source, samples)
    with pytest.raises(StreambssError, match="'Pz' varies too little"):
        write_recording(out, source, samples * [1, 1, 1e-12])
    written, again = read(out)
    assert (written.units, written.rate_hz) == (["fT", "fT/m", ""], pytest.approx(source.rate_hz, 1e-6))
    np.testing.assert_allclose(again[:1000], MICROVOLTS, atol=0.01)


@pytest.mark.long
def test_the_commands_separate_teslas_and_apply_the_model_to_reordered_channels(tmp_path):
    made = scene("sensors", 120)
    names = [f"MEG {k}" for k in range(made.samples.shape[1])]
    raw = mne.io.RawArray(1e-13 * made.samples.T, mne.create_info(names, made.rate_hz, "mag"))
    raw.save("a.fif")
    raw.reorder_channels(names[::-1]).save("b.fif")
    found = summary("separate", "a.fif", "--save-model", "model.npz", "--out", "a.csv")
    assert (found["verdict"], found["mode"], found["columns"]["used"]) == ("separable", "sensors", names)
    done = run("replay", "b.fif", "--speed", "max", "--model", "model.npz", "--freeze", "--out", "b.csv")
    assert (done.returncode, done.stdout) == (0, "")
    np.testing.assert_allclose(read_csv("b.csv")[1], read_csv("a.csv")[1], atol=1e-4)


@needs_recordings
def test_a_real_record_in_two_signal_files_obeys_its_header_and_einthovens_law():
    source, samples = read(RECORDINGS / "instruments" / "s0010_re.dat", 10_000)
    assert (source.rate_hz, samples.shape, set(source.units)) == (1000, (38_400, 15), {"mV"})
    lead = dict(zip(source.channel_names, samples.T, strict=True))
    assert (lead["i"][0], lead["vz"][0]) == (-489 / 2000, -18 / 2000)
    np.testing.assert_allclose(lead["i"] + lead["iii"], lead["ii"], atol=0.002)
