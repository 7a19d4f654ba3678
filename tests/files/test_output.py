import errno
import os
import subprocess
import sys

import pytest

from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output, replacing, write_json, write_private


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data.csv").write_text("mine")
    return tmp_path / "data.csv"


@pytest.mark.parametrize("force", [False, True])
def test_an_input_is_never_replaced_under_any_of_its_names(tmp_path, data, force):
    (tmp_path / "soft").symlink_to(data)
    (tmp_path / "hard").hardlink_to(data)
    for source in (data, str(data), tmp_path / "soft", tmp_path / "hard", tmp_path):
        with pytest.raises(UserError, match="being read"):
            check_output(data, [None, "expert", source], force)


def test_earlier_output_needs_force(tmp_path):
    page = tmp_path / "page.html"
    check_output(page, [tmp_path], False)
    page.write_text("old")
    with pytest.raises(UserError, match="force=True"):
        check_output(page, [tmp_path], False)
    check_output(page, [tmp_path], True)


@pytest.mark.parametrize("write", [write_json, write_private])
@pytest.mark.parametrize("target", ["data.csv", "absent.csv"])
def test_output_goes_through_a_link(tmp_path, data, write, target):
    (tmp_path / "link").symlink_to(target)
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert "new" in (tmp_path / target).read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_link_to_redirected_standard_output_stays_a_link(tmp_path):
    (tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    code = "from sliceloop.files.output import *; write_json(Path('stdout'), 7)"
    with (tmp_path / "out.txt").open("w") as out:
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, stdout=out, check=True)
    assert (tmp_path / "stdout").is_symlink()
    assert (tmp_path / "out.txt").read_text() == "7\n"


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_json(tmp_path / "pipe", 7)
    assert os.read(reader, 9) == b"7\n"
    os.close(reader)


def test_two_writers_have_their_own_drafts(data):
    with replacing(data) as first, replacing(data) as second:
        first.write_text("first")
        second.write_text("second")
    assert data.read_text() == "first"


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, data):
    with pytest.raises(OSError, match=r"No space.*data\.csv"), replacing(data) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_permissions_are_kept_unless_the_file_is_private(data):
    data.chmod(0o664)
    write_json(data, 1)
    assert data.stat().st_mode & 0o777 == 0o664
    write_private(data, "key")
    assert data.stat().st_mode & 0o777 == 0o600
