"""What the benchmarks' servers take: the names and formats of the files, the whole set, and the last step.

The sources are the readme files of KITTI's development kits and of Sintel's bundler, and Spring's FAQ and loader.
"""

import fnmatch
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.adapters.kitti import KittiFlow, KittiStereo
from ..datasets.adapters.sintel import Sintel
from ..datasets.adapters.spring import Spring
from ..datasets.pairs import Provenance, provenance


class Benchmark(NamedTuple):
    """A benchmark's rules for a submission.

    Attributes:
        name: What messages call the benchmark.
        task: The task of the protocols whose predictions the benchmark takes.
        format_name: The format of its files, as `formats.py` names it.
        file_count: The number of files in a whole submission.
        required: Glob patterns, each of which some file of a whole submission matches.
        whole_set: The spec of the dataset that gives a whole submission.
        last_step: What is left to the user, with `{folder}` for the folder of predictions.
    """

    name: str
    task: str
    format_name: str
    file_count: int
    required: tuple[str, ...]
    whole_set: str
    last_step: str


class Submission(NamedTuple):
    """The files in which a benchmark expects the predictions for a dataset's pairs, in the order of the pairs."""

    benchmark: Benchmark
    files: list[str]
    is_test_set: bool

    def shortfall(self) -> str:
        """Return a sentence on how the files differ from the whole test set, or '' if they are that set."""
        benchmark = self.benchmark
        lacking = [pattern for pattern in benchmark.required if not fnmatch.filter(self.files, pattern)]
        if len(self.files) == benchmark.file_count and not lacking:
            return ""
        problem = f"{benchmark.name} takes {benchmark.file_count:,} files, and the dataset gives {len(self.files):,}"
        if lacking:
            problem += f", without {lacking[0]}"
        return f"Not a complete submission: {problem}. Predict all of {benchmark.whole_set} into a new folder."

    def last_step(self, folder: Path) -> str:
        """Return a sentence on what the user must still do with the folder."""
        return self.benchmark.last_step.format(folder=shlex.quote(str(folder)))


_SINTEL_SCENES = """ambush_1 ambush_3 bamboo_3 cave_3 market_1 market_4 mountain_2 PERTURBED_market_3
PERTURBED_shaman_1 temple_1 tiger wall"""

_SINTEL = Benchmark(
    name="Sintel",
    task="flow",
    format_name="flo",
    file_count=2 * 552,
    required=tuple(f"{name}/{scene}/*" for name in ("clean", "final") for scene in _SINTEL_SCENES.split()),
    whole_set="Sintel(root, 'both', split='test')",
    last_step="run Sintel's bundler, and upload sintel.lzma: bundler {folder}/clean {folder}/final sintel.lzma",
)
_SPRING = Benchmark(
    name="Spring",
    task="flow",
    format_name="flo5",
    file_count=3960,
    required=("*/flow_FW_left/*", "*/flow_FW_right/*", "*/flow_BW_left/*", "*/flow_BW_right/*"),
    whole_set="Spring(root, 'both', 'both', split='test')",
    last_step="run Spring's subsampling program, and upload the HDF5 file that it writes: flow_subsampling {folder}",
)


def _kitti(year: int, is_stereo: bool) -> Benchmark:
    subfolder = "disp_0" if is_stereo else "flow"
    # The zip file of 2015 has the subfolder at its root, and the zip file of 2012 has the files there.
    count, zipped = (200, subfolder) if year == 2015 else (195, f"{subfolder}/*.png")
    return Benchmark(
        name=f"KITTI {year}",
        task="disparity" if is_stereo else "flow",
        format_name="kitti disparity" if is_stereo else "kitti flow",
        file_count=count,
        required=tuple(f"{subfolder}/{number:06}_10.png" for number in range(count)),
        whole_set="KittiStereo(root, split='test')" if is_stereo else "KittiFlow(root, split='test')",
        last_step=f"make a zip file, and upload it: python -m zipfile -c kitti.zip {{folder}}/{zipped}",
    )


_KITTI = {(year, is_stereo): _kitti(year, is_stereo) for year in (2012, 2015) for is_stereo in (False, True)}

_ADAPTERS = Sintel, KittiFlow, KittiStereo, Spring
_SINTEL_IMAGE = re.compile(r"/(clean|final|albedo)/([^/]+)/frame_(\d+)\.png$")
_KITTI_IMAGE = re.compile(r"/(colored_0|image_0|image_2)/(\d+_10\.png)$")
_SPRING_IMAGE = re.compile(r"/([^/]+)/frame_(left|right)/frame_\2_(\d+)\.png$")


def submission_for(dataset: Any) -> Submission | None:
    """Return how a dataset's pairs are submitted, or None unless they are distinct pairs of one benchmark."""
    benchmark = None
    files = []
    has_truth = False
    for index in range(dataset.npairs):
        origin = provenance(dataset, index)
        place = _place_of(origin)
        if place is None or (benchmark is not None and place[0] is not benchmark):
            return None
        benchmark, file = place
        files.append(file)
        has_truth |= "flow" in origin.files
    if benchmark is None or len(set(files)) < len(files):
        return None
    return Submission(benchmark, files, is_test_set=not has_truth)


def is_test_set(dataset: Any) -> bool:
    """Return whether a dataset, with nothing around it, is the test set of a benchmark that takes submissions."""
    return isinstance(dataset, _ADAPTERS) and "flow" not in dataset.provenance(0).files


def _place_of(origin: Provenance) -> tuple[Benchmark, str] | None:
    """Return a pair's benchmark and the name of its file there, or None if the pair has no such place."""
    dataset = origin.dataset
    if not isinstance(dataset, _ADAPTERS) or not origin.files:
        return None
    image1, image2 = (origin.files[key].path.replace("\\", "/") for key in ("img1", "img2"))

    if isinstance(dataset, Sintel) and (found := _SINTEL_IMAGE.search(image1)):
        pass_name, scene, number = found.groups()
        return _SINTEL, f"{pass_name}/{scene}/frame{number}.flo"
    if isinstance(dataset, KittiFlow | KittiStereo) and (found := _KITTI_IMAGE.search(image1)):
        camera, name = found.groups()
        year = 2015 if camera == "image_2" else 2012
        subfolder = "disp_0" if dataset.is_stereo else "flow"
        return _KITTI[year, dataset.is_stereo], f"{subfolder}/{name}"
    if isinstance(dataset, Spring) and (found := _SPRING_IMAGE.search(image1)):
        scene, side, number = found.groups()
        direction = "FW" if image2 > image1 else "BW"  # The frames' numbers have leading zeros.
        return _SPRING, f"{scene}/flow_{direction}_{side}/flow_{direction}_{side}_{number}.flo5"
    return None
