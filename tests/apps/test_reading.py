"""The numbers in what an application prints and writes."""

import h5py
import numpy as np
import pytest

from harness.apps.files import read_file
from harness.apps.observation import renamings
from harness.apps.text import series_in
from harness.config.apps import AppConfig, parse_app
from harness.util.errors import InputError


def listed(outputs):
    return {name: None if v.array is None else v.array.tolist() for name, v in outputs.items()}


def test_numbers_after_the_same_words_are_one_output():
    text = "step 1 loss=0.5 (0.2s)\nstep 2 loss=-2.5e-1 (0.3s)\ndone: True\n"
    assert listed(series_in(text)) == {
        "step #": [1, 2],
        "step # loss=#": [0.5, -0.25],
        "step # loss=# #": [0.2, 0.3],
        "done: #": [1],
    }


def test_an_array_is_one_output_however_it_is_wrapped():
    plain, wrapped = (
        "x [[1.5 2.5]\n [3.5 4.5]]",
        "x Array([[1.5, 2.5], [3.5,\n4.5]], dtype=float32)",
    )
    assert listed(series_in(plain)) == listed(series_in(wrapped)) == {"x #": [1.5, 2.5, 3.5, 4.5]}
    assert listed(series_in("e np.float32(0.25)")) == listed(series_in("e 0.25"))


@pytest.mark.parametrize(
    "text",
    [
        "jax 0.4.33 on float32",
        "2026-01-05 12:30:59,120 INFO started",
        "Mon Jan  5 12:30:59 2026",
        "saved to /tmp/run-17/out2.npz at 0x7f3a",
        "\x1b[32mok\x1b[0m",
    ],
)
def test_dates_versions_and_paths_are_no_results(text):
    assert series_in(text) == {}


def test_each_format_is_read_by_its_numbers(tmp_path):
    def read(name):
        found = listed(read_file(name, tmp_path / name))
        return {key: values for key, values in found.items() if not key.endswith("(words)")}

    np.save(tmp_path / "a.npy", [1.5])
    np.savez(tmp_path / "a.npz", x=[1, 2], objects=np.array([{}], object))
    (tmp_path / "A.CSV").write_bytes(b"\xef\xbb\xbfstep, loss ,name\r\n1,0.5,a\r\n2,0.25,b\r\n")
    (tmp_path / "a.json").write_text('{"fit": {"x": [[1.5, 2], [3, 4]], "ok": true}, "by": "me"}')
    np.savetxt(tmp_path / "a.txt", [[1.5, 2.5], [3.5, 4.5]])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["fields/rho"] = [0.5]
        file["fields"].attrs["energy"] = 2.5
    assert read("a.npy") == {"a.npy": [1.5]}
    assert read("a.npz") == {"a.npz: x": [1, 2], "a.npz: objects": None}
    assert read("A.CSV") == {"A.CSV: step": [1, 2], "A.CSV: loss": [0.5, 0.25]}
    assert read("a.json") == {"a.json: fit.x": [1.5, 2, 3, 4], "a.json: fit.ok": [1]}
    assert read_file("a.json", tmp_path / "a.json")["a.json: fit.x"].shape == (2, 2)
    assert read("a.txt") == {"a.txt: #": [1.5, 3.5], "a.txt: # #": [2.5, 4.5]}
    assert read("a.h5") == {"a.h5: fields@energy": 2.5, "a.h5: fields/rho": [0.5]}


@pytest.mark.parametrize("name", ["plot.png", "cut.npz", "cut.json", "cut.h5"])
def test_another_kind_of_file_or_a_damaged_one_has_no_numbers(tmp_path, name):
    (tmp_path / name).write_text("{1")
    assert listed(read_file(name, tmp_path / name)) == {name: None}


def test_names_that_differ_only_in_digits_are_paired():
    old, new = ["out-120.npy", "same.npy", "gone.npy"], ["out-7.npy", "same.npy", "new.npy"]
    assert renamings(old, new) == {"out-120.npy": "out-7.npy"}


@pytest.mark.parametrize(
    ("text", "name", "line"),
    [
        ("My Fit.py", "my-fit", "python 'My Fit.py'"),
        (" 'My Fit.py' --n 3", "my-fit", "python 'My Fit.py' --n 3"),
        ("-m lab.train -v", "train", "python -m lab.train -v"),
        ("N=2 mpirun python3 'My Fit.py'", "my-fit", "N=2 mpirun python3 'My Fit.py'"),
        ("make results", "make", "make results"),
    ],
)
def test_an_application_is_named_after_its_script(tmp_path, text, name, line):
    (tmp_path / "My Fit.py").touch()
    found, command = parse_app(text, tmp_path)
    assert (found, AppConfig(command).shell_line) == (name, line)


@pytest.mark.parametrize(
    ("text", "said"), [("", "needs a script"), ("a.py 'x", "no shell line"), ("b.py", "not in")]
)
def test_a_wrong_application_is_refused(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        parse_app(text, tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "changed"),
    [
        ("a.csv", "mass,label\n1.5,galaxy\n", ["a.csv: label (words)"]),
        ("a.json", '{"kind": "galaxy", "host": "galaxy"}', ["a.json: kind (words)"]),
        ("a.json", '{"direction": "galaxy", "outputDir": "galaxy"}', ["a.json: direction (words)"]),
    ],
)
def test_labels_are_results_and_what_names_the_run_is_not(tmp_path, name, text, changed):
    def read(text):
        (tmp_path / name).write_text(text)
        return {key: values.digest for key, values in read_file(name, tmp_path / name).items()}

    old, new = read(text), read(text.replace("galaxy", "quasar"))
    assert [key for key in old if old[key] != new[key]] == changed
