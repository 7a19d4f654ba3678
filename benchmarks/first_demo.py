"""Times the demo by the clock, with nothing compiled and then again, three times over."""

import os
import subprocess
import sys
import tempfile
import time


def demo(folder):
    line = [sys.executable, "-m", "sliceloop", "demo", "--force"]
    began, env = time.monotonic(), os.environ | {"NUMBA_CACHE_DIR": f"{folder}/compiled"}
    subprocess.run(line, cwd=folder, env=env, check=True, capture_output=True)
    return time.monotonic() - began


if __name__ == "__main__":
    for _ in range(3):
        with tempfile.TemporaryDirectory() as place:
            print(f"first {demo(place):.1f} s, second {demo(place):.1f} s")
