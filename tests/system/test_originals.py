import hashlib
import json
import os
import subprocess
import sys

import pytest

from sliceloop.core.errors import UserError
from sliceloop.system.originals import (
    Claim,
    Original,
    OwnedError,
    forget_leftover,
    originals,
    restore_leftovers,
    state_folder,
)

KILLED = """
import os
from sliceloop.system.originals import Claim
with Claim("ocudu", "gnb-1", "the gNB") as claim:
    claim.keep({"port": 1}, [20, 100])
    os._exit(9)
"""


def leave(kind, key, value=1):
    with Claim(kind, key, key) as claim:
        claim.keep({}, value)


def test_a_second_controller_is_refused_until_the_first_ends():
    first, other, second = (Claim("scope", key, f"cell {key}") for key in "aba")
    with first, other:
        assert first.original is None
        with pytest.raises(OwnedError, match="cell a: another"), second:
            pass
    with Claim("scope", "a", "cell a") as claim:
        assert claim.original is None


def test_locking_the_target_shuts_out_a_user_with_another_state_folder(tmp_path, monkeypatch):
    with Claim("cpu", "a", "a") as first:
        first.lock(tmp_path)
        monkeypatch.setenv("SLICELOOP_STATE", str(tmp_path / "theirs"))
        with Claim("cpu", "a", "a") as second, pytest.raises(OwnedError):
            second.lock(tmp_path)


def test_the_next_start_is_handed_what_a_killed_run_saved(state):
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == 9
    with Claim("ocudu", "gnb-1", "the gNB") as claim:
        assert claim.original == Original("ocudu", "gnb-1", "the gNB", {"port": 1}, [20, 100])
        claim.forget()
    assert not list(state.iterdir())


def test_an_original_is_kept_until_it_is_back():
    def restore(claim):
        if claim.original.value == "deaf":
            raise UserError("no answer")
        return "restored"

    leave("scope", "a")
    leave("scope", "b", "deaf")
    leave("cpu", "c")
    with Claim("scope", "d", "d") as running:
        running.keep({}, 1)
        outcomes = restore_leftovers({"scope": restore})
    assert outcomes == {"a": "restored", "b": "failed: no answer", "d": "in use"}
    assert {saved.key for saved in originals()} == {"b", "c", "d"}


def test_targets_with_one_name_are_told_apart_and_one_in_use_is_not_forgotten():
    with Claim("scope", "a", "cell") as first, Claim("scope", "b", "cell") as second:
        first.keep({}, 1), second.keep({}, 2)
        assert len(restore_leftovers({"scope": str})) == 2
        with pytest.raises(OwnedError):
            forget_leftover("a")
    with pytest.raises(UserError, match="several targets"):
        forget_leftover("cell")
    assert (forget_leftover("b").value, [saved.key for saved in originals()]) == (2, ["a"])


def test_the_first_format_is_read(state):
    old = {"format": 1, "name": "upf", "instance": "i", "folder": None, "host": {}, "original": 5}
    (state / f"{hashlib.sha256(b'i').hexdigest()[:16]}.json").write_text(json.dumps(old))
    with Claim("cpu", "i", "upf") as claim:
        assert claim.original == Original("cpu", "i", "upf", {"host": {}, "folder": None}, 5)


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"format": 99}', "newer")]
)
def test_a_record_that_cannot_be_read_is_reported_and_kept(state, text, cause):
    (state / "x.json").write_text(text)
    assert cause in restore_leftovers({})[str(state / "x.json")]
    assert (state / "x.json").exists()


def test_a_folder_that_anyone_can_write_is_refused(state):
    state.chmod(0o777)
    with pytest.raises(UserError, match="other users"), Claim("cpu", "a", "a"):
        pass


def test_a_user_with_no_home_has_a_folder_of_their_own(tmp_path, monkeypatch):
    monkeypatch.delenv("SLICELOOP_STATE")
    monkeypatch.setattr(os, "geteuid", lambda: 4321)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert state_folder() == tmp_path / ".sliceloop"
    monkeypatch.setenv("HOME", str(tmp_path / "missing"))
    assert state_folder().name == "sliceloop-4321"
