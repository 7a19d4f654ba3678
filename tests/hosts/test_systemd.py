"""Against a stand-in for an old systemctl. vm_systemd.py meets the real, current one."""

import os

import pytest

from sliceloop.hosts.systemd import SystemdUnit

# systemd's parse_percent_unbounded takes no decimal, and parse_permille_unbounded at most one.
SYSTEMCTL = """#!/bin/sh
if [ "$1" = show ]; then
  printf 'Id=upf.service\\nLoadState=loaded\\nDropInPaths=\\n'
else
  echo "$5" | grep -E '^CPUQuota=([0-9]+{decimal}%)?$' >> "$0.log"
fi
"""


@pytest.mark.parametrize(("decimal", "original"), [("", "100"), (r"(\.[0-9])?", "33.5")])
def test_quotas_are_written_as_old_versions_read_them(tmp_path, monkeypatch, decimal, original):
    (tmp_path / "systemctl").write_text(SYSTEMCTL.format(decimal=decimal))
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    unit = SystemdUnit("upf")
    unit.write(4000)
    unit.restore({"percent": float(original), "drop_ins": []})
    written = (tmp_path / "systemctl.log").read_text().split()
    assert written == ["CPUQuota=400%", f"CPUQuota={original}%"]
