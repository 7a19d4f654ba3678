"""``sliceloop doctor``."""

from dataclasses import asdict

from sliceloop import __version__
from sliceloop.cli.common import print_json
from sliceloop.cli.options import Json
from sliceloop.experiment.doctor import examine


def command(json: Json = False) -> None:
    """Say what this machine can run, and how to get the rest."""
    findings = examine()
    if json:
        print_json({"version": __version__, "features": list(map(asdict, findings))})
        return
    for found in findings:
        print(
            f"ready    {found.feature}" if found.ready else f"missing  {found.feature}: {found.fix}"
        )
