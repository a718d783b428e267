"""Train a small keypoint detector and descriptor on warped photographs.

python examples/train_keypoints.py --images photos --eval hpatches --minutes 5 --checkpoint run.pt
torchrun --nproc-per-node 4 examples/train_keypoints.py --images photos
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from pairdata import (
    DemoImages,
    HPatches,
    ImgFolder,
    Mix,
    PairLoader,
    RGB_mean,
    RGB_std,
    SyntheticPairDataset,
    evaluate,
    gather,
    masked_mean,
    sample_matches,
    threaded_loader,
    warp,
)
from pairdata.types import Batch

STRIDE, KEYPOINTS = 4, 1000
SCALE = "RandomScale(400, 900, can_upscale=True)"
JITTER = (
    "RandomTilting(0.4), RandomAffine(25, 0, 1.15, 15), "
    "RandomGamma(1.8), ColorJitter(0.4, 0.3, 0.2, 0.05), GaussianNoise((0, 5))"
)


def block(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Net(nn.Module):
    """Gives a score for each pixel, and a descriptor for each 4 x 4 block."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(block(1, 8), block(8, 8))
        self.detect = nn.Conv2d(8, 1, 3, padding=1)
        halved = nn.AvgPool2d(2), block(8, 24), nn.AvgPool2d(2), block(24, 48)
        self.describe = nn.Sequential(*halved, block(48, 48), block(48, 48, 2), nn.Conv2d(48, 64, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.fine(F.instance_norm(images.mean(1, keepdim=True)))
        return self.detect(features), self.describe(features)


def descriptors_at(maps: Tensor, xy: Tensor) -> Tensor:
    return F.normalize(gather(maps, (xy + 0.5) / STRIDE - 0.5), dim=-1)


def loss_of(net: nn.Module, batch: Batch) -> Tensor:
    scores, maps = net(torch.cat([batch["img1"], batch["img2"]]))

    # Descriptors: each sampled point must pick its match among the others, leaving out those right beside it.
    xy1, xy2, valid = sample_matches(batch, 256)
    first, second = (descriptors_at(half, xy) for half, xy in zip(maps.chunk(2), (xy1, xy2), strict=True))
    beside = ((xy2[:, :, None] - xy2[:, None]).norm(dim=-1) < 4) & ~torch.eye(256, dtype=torch.bool, device=xy2.device)
    similarity = (first @ second.mT * 15).masked_fill(beside, -torch.inf)
    described = -(similarity.log_softmax(1) + similarity.log_softmax(2)).diagonal(dim1=1, dim2=2) / 2

    # Detector: within each neighbourhood, both images should bet on the same spot.
    weights = scores.clamp(-15, 15).exp()
    bets = weights / F.avg_pool2d(F.avg_pool2d(weights, (1, 9), 1, (0, 4)), (9, 1), 1, (4, 0))
    bets1, bets2 = F.avg_pool2d(bets, 3, 1, 1).chunk(2)
    agreement = F.avg_pool2d(bets1 * warp(bets2, batch["aflow"]), 8)[:, 0]
    whole = F.avg_pool2d(batch["visible"].float(), 8) == 1
    return masked_mean(described, valid) - masked_mean((agreement + 0.1).log(), whole)


def extract(net: Net, image: Tensor) -> tuple[Tensor, Tensor]:
    scores, maps = net(normalize(image[None], RGB_mean, RGB_std))
    peaks = torch.where(scores == F.max_pool2d(scores, 7, 1, 3), scores, -torch.inf)[0, 0, 8:-8, 8:-8]
    best = peaks.flatten().topk(min(KEYPOINTS, int(peaks.isfinite().sum()))).indices
    xy = torch.stack([best % peaks.shape[1], best // peaks.shape[1]], 1).float() + 8
    return xy, descriptors_at(maps, xy[None])[0]


def matcher_of(net: Net) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """A model for `evaluate`: mutual nearest neighbours among the network's keypoints."""

    def match(image1: Tensor, image2: Tensor) -> tuple[Tensor, Tensor]:
        (xy1, first), (xy2, second) = (extract(net, image) for image in (image1, image2))
        if not len(xy1) or not len(xy2):
            return xy1[:0], xy2[:0]
        similarity = first @ second.T
        partner = similarity.argmax(1)
        mutual = similarity.argmax(0)[partner] == torch.arange(len(partner), device=partner.device)
        return xy1[mutual], xy2[partner[mutual]]

    return match


def train(net: Net, args: argparse.Namespace, device: torch.device, is_main: bool) -> None:
    images = ImgFolder(args.images, recursive=True) if args.images else DemoImages()
    pairs = SyntheticPairDataset(images, SCALE, JITTER)
    loader = PairLoader(Mix([pairs], length=4096), 96, what="aflow visible", seed=0, cache=args.cache)
    batches = threaded_loader(loader, workers=args.workers, batch_size=8, device=device)

    optimizer, step = torch.optim.AdamW(net.parameters(), 3e-3), 0
    if args.checkpoint and os.path.exists(args.checkpoint):
        saved = torch.load(args.checkpoint, map_location=device, weights_only=True)
        for name, part in (("net", net), ("optimizer", optimizer), ("batches", batches)):
            part.load_state_dict(saved[name])
        step = saved["step"]
        print(f"resumed at step {step}")
    model = nn.parallel.DistributedDataParallel(net) if dist.is_initialized() else net

    deadline, done = time.monotonic() + 60 * args.minutes, step >= args.steps
    while not done:
        for batch in batches:
            loss = loss_of(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % 20 and step < args.steps:
                continue
            stop = torch.tensor(int(step >= args.steps or time.monotonic() > deadline), device=device)
            if dist.is_initialized():
                dist.all_reduce(stop)  # The ranks' clocks differ, and all must stop at one step.
            done = bool(stop)
            if is_main and (done or step % 100 == 0):
                print(f"step {step}: loss {loss.item():.3f}", flush=True)
                if args.checkpoint:
                    state = {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                    torch.save({**state, "batches": batches.state_dict()}, f"{args.checkpoint}.partial")
                    os.replace(f"{args.checkpoint}.partial", args.checkpoint)
            if done:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", help="a folder of photographs (default: generated scenes)")
    parser.add_argument("--eval", help="a folder of HPatches or Oxford sequences (default: other generated scenes)")
    parser.add_argument("--minutes", type=float, default=1, help="stop after this long (default: 1)")
    parser.add_argument("--steps", type=int, default=10**9, help="or at this step")
    parser.add_argument("--checkpoint", help="a file to save to, and to resume from if it exists")
    parser.add_argument("--cache", help="a folder for decoded images")
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    is_main = not dist.is_initialized() or dist.get_rank() == 0
    unseen = SyntheticPairDataset(DemoImages(4, seed=1), "Scale(320)", "RandomHomography(0.3)")
    test_pairs = HPatches(args.eval) if args.eval else unseen

    torch.manual_seed(0)
    net, untrained = Net().to(device, memory_format=torch.channels_last), Net().to(device)  # type: ignore[call-overload]
    untrained.load_state_dict(net.state_dict())
    train(net, args, device, is_main)
    models: dict[str, Any] = {
        "untrained": matcher_of(untrained.eval()),
        "trained": matcher_of(net.eval()),
        "SIFT": "sift",
    }
    results = {name: evaluate(test_pairs, model, device=device) for name, model in models.items()}
    if dist.is_initialized():
        dist.destroy_process_group()
    if is_main:
        print(f"mean matching accuracy at 3 px, on {len(test_pairs)} pairs")
        for name, result in results.items():
            print(f"  {name:<10}{result['mma@3']:.3f}")


if __name__ == "__main__":
    main()
