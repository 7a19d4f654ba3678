import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL, EMBB, MMTC, URLLC
from sliceloop.files.labels import declare_class, label_of, labelled_files


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


def found(folder):
    return {entry.path.name: (entry.label, entry.group) for entry in labelled_files(folder)}


def test_class_comes_from_the_file_and_then_the_folder(tmp_path, caplog):
    make(tmp_path, "urll_2.csv", "urll_2.csv.gz", "eMBB/a.pcap", "eMBB/null_1.CSV", "mixed.csv")
    make(tmp_path, "._embb.csv", "embb.txt")
    assert found(tmp_path) == {
        "urll_2.csv": (URLLC, None),
        "a.pcap": (EMBB, None),
        "null_1.CSV": (CTRL, None),
    }
    assert "mixed.csv" in caplog.text


def test_manifest_decides_alone(tmp_path):
    make(tmp_path, "embb.csv.gz", "day/b.csv", "urllc.csv")
    text = "My files\nFile;Class;Day\nembb.csv;mMTC;first\u00a0day\n\nday\\b.csv;urll\n"
    (tmp_path / "Manifest.csv").write_text(text, encoding="utf-8")
    assert found(tmp_path) == {"embb.csv.gz": (MMTC, "first day"), "b.csv": (URLLC, None)}


def test_a_group_is_one_in_any_letter_case(tmp_path):
    make(tmp_path, "a.csv", "b.csv")
    (tmp_path / "manifest.csv").write_text("file,class,group\na.csv,embb,May\nb.csv,embb,may\n")
    assert {group for _, group in found(tmp_path).values()} == {"May"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("b.csv,embb", "line 2: there is no file"),
        ("a.csv,emmb", "line 2: unknown class"),
        ("a.csv,embb\na.csv,mmtc", "line 3: a.csv is listed twice"),
        ("", "lists no file"),
        (None, "no file's class is known"),
    ],
)
def test_refusals(tmp_path, lines, cause):
    make(tmp_path, "a.csv")
    if lines is not None:
        (tmp_path / "manifest.csv").write_text(f"file,class\n{lines}\n")
    with pytest.raises(UserError, match=cause):
        labelled_files(tmp_path)


def test_listed_classes_start_the_names_of_files_and_folders(tmp_path):
    make(tmp_path, "Gaming_1.csv", "gamingly.csv", "robots/a.csv", "embb_vr2.csv", "embb_1.csv")
    (tmp_path / "classes.txt").write_bytes(b"\xef\xbb\xbfgaming\r\n\r\n Robots \r\neMBB VR")
    labels = {one.path.name: one.label for one in labelled_files(tmp_path)}
    own = {"Gaming_1.csv": "gaming", "a.csv": "robots", "embb_vr2.csv": "embb_vr"}
    assert labels == own | {"embb_1.csv": 2}
    declare_class(tmp_path / "drones_1.csv", "drones")
    assert [label_of(tmp_path / name) for name in ("drones.csv", "embb_vr.csv")] == [
        "drones",
        "embb_vr",
    ]


@pytest.mark.parametrize("name", ["unknown", "2", "=cmd()", "../up", "a,b", "urlc"])
def test_a_name_that_is_no_class_is_refused(tmp_path, name):
    make(tmp_path, "a.csv")
    (tmp_path / "classes.txt").write_text(name)
    with pytest.raises(UserError, match=r"classes\.txt"):
        labelled_files(tmp_path)
