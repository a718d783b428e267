"""What it costs to give each batch a size of its own: time for each pair, and memory over many batches."""

import statistics
import tempfile
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import psutil

import pairdata

# Ten sizes of about the same area, in multiples of 14.
SIZES = [(168, 168), (154, 182), (140, 196), (126, 224), (112, 252)]
SIZES += [(182, 154), (196, 140), (224, 126), (252, 112), (196, 154)]
BATCHES, BATCH_SIZE = 2000, 4


def seconds_per_pixel(batches: Iterable[Any], count: int) -> float:
    began = time.process_time()
    pixels = sum(batch["visible"].numel() for batch in islice(batches, count))
    return (time.process_time() - began) / pixels


def megabytes_with_workers() -> float:
    own = psutil.Process()
    return float(sum(process.memory_full_info().pss for process in [own, *own.children()])) / 1e6


def shapes(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for k in range(8):
            pairdata.DemoImages().get_image(k).save(f"{scratch}/{k}.jpg")
        pairs = 1100 * pairdata.auto_pairs(pairdata.ImgFolder(scratch))

        def batches(crop: Any, **options: Any) -> Any:
            loader = pairdata.recipes.dense(pairs, crop=crop, seed=0, cache=f"{scratch}/cache")
            return pairdata.threaded_loader(loader, batch_size=BATCH_SIZE, **options)

        mixed, alone = batches(SIZES), [batches(size) for size in SIZES]
        seconds_per_pixel(mixed, 20)
        ratios = []
        for _ in range(rounds):
            one_size = statistics.mean(seconds_per_pixel(each, 10) for each in alone)
            ratios.append(seconds_per_pixel(mixed, 100) / one_size)
        print(f"CPU time with ten sizes, over that with each size alone: {statistics.median(ratios):.2f}")

        print("Memory of the process and its worker")
        for number, _ in enumerate(islice(batches(SIZES, workers=1), BATCHES), 1):
            if number in (100, 500, 1000, BATCHES):
                print(f"  after {number:5,} batches {megabytes_with_workers():6.0f} MB")
