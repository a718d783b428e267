"""The peak memory and the time of packing few and many frames."""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from timing import print_head, print_row

import pairdata

COUNTS = 20, 2000


def packing(rounds: int) -> None:
    print_head("frames of 640 x 480", "peak MB of the largest process", "seconds")
    with tempfile.TemporaryDirectory() as scratch:
        photo = np.asarray(pairdata.DemoImages().get_image(0).resize((640, 480)))
        for count in COUNTS:  # The peak is that of all runs so far, so the smaller comes first.
            os.mkdir(folder := f"{scratch}/{count}")
            for number in range(count):
                with open(f"{folder}/{number}.ppm", "wb") as file:
                    file.write(b"P6 640 480 255\n" + np.roll(photo, (number // 640, number), (0, 1)).tobytes())
            began = time.monotonic()
            command = [sys.executable, "-m", "pairdata", "pack", folder, f"{folder}-packed"]
            subprocess.run(command, check=True, capture_output=True)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
            print_row(str(count), f"{peak:.0f}", f"{time.monotonic() - began:.1f}")
