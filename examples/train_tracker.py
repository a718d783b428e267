"""Train a small point tracker on several views of each scene.

python examples/train_tracker.py --data "TartanAir('tartanair')" --steps 1000
torchrun --nproc-per-node 4 examples/train_tracker.py --data "ImgFolder('photos')"
"""

import argparse
import os
from itertools import chain, islice, repeat

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional as F

from pairdata import MultiViewLoader, from_spec, gather, masked_mean, threaded_loader
from pairdata.types import MultiViewBatch

STRIDE = 4


def block(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.ReLU())


class Tracker(nn.Module):
    """For points of view 0, gives the log-probability of each 4 x 4 cell in each other view."""

    def __init__(self) -> None:
        super().__init__()
        fine = block(3, 16), nn.AvgPool2d(2), block(16, 32), nn.AvgPool2d(2)
        self.describe = nn.Sequential(*fine, block(32, 48), block(48, 48, 2), nn.Conv2d(48, 48, 1))

    def forward(self, images: Tensor, points: Tensor) -> Tensor:
        """From (B, S, 3, H, W) images and (B, N, 2) points to (B, S - 1, N, cells)."""
        maps = F.normalize(self.describe(images.flatten(0, 1)), dim=1).unflatten(0, images.shape[:2])
        queries = F.normalize(gather(maps[:, 0], (points + 0.5) / STRIDE - 0.5), dim=-1)
        return (20 * queries[:, None] @ maps[:, 1:].flatten(3)).log_softmax(-1)


def loss_and_accuracy(model: nn.Module, batch: MultiViewBatch) -> tuple[Tensor, Tensor]:
    """Return the loss, and the fraction of visible points that are found within 8 px."""
    visible = batch["track_visible"][:, 1:]
    tracks = torch.where(batch["track_visible"][..., None], batch["tracks"], 0)  # Unknown positions are NaN.
    log_probabilities = model(batch["images"], tracks[:, 0])

    columns = batch["images"].shape[-1] // STRIDE
    cell_x, cell_y = (tracks[:, 1:].clamp(min=0) / STRIDE).long().unbind(-1)
    losses = -log_probabilities.gather(-1, (cell_y * columns + cell_x)[..., None])[..., 0]

    best = log_probabilities.argmax(-1)
    found = (torch.stack([best % columns, best // columns], -1) + 0.5) * STRIDE - 0.5
    is_near = (found - tracks[:, 1:]).norm(dim=-1) < 8
    return masked_mean(losses, visible), masked_mean(is_near.float(), visible)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="DemoImages()", help="posed scenes, clips or photographs, as a spec")
    parser.add_argument("--views", type=int, nargs=2, default=(2, 4), metavar=("MIN", "MAX"))
    parser.add_argument("--images-per-batch", type=int, default=12)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    loader = MultiViewLoader(
        from_spec(args.data),
        views=args.views,
        crop=[(96, 128), (112, 112), (128, 96)],
        distort="RandomRotation(10), ColorJitter(0.3, 0.3, 0.2, 0.05)",
        what="",
        tracks=128,
        seed=0,
    )
    batches = threaded_loader(loader, workers=args.workers, images_per_batch=args.images_per_batch, device=device)

    torch.manual_seed(0)
    tracker = Tracker().to(device)
    model = nn.parallel.DistributedDataParallel(tracker) if dist.is_initialized() else tracker
    optimizer, accuracies = torch.optim.AdamW(model.parameters(), 3e-3), []
    all_epochs = chain.from_iterable(repeat(batches))
    for step, batch in enumerate(islice(all_epochs, args.steps), 1):
        loss, accuracy = loss_and_accuracy(model, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        accuracies.append(accuracy)
        if (step in (1, args.steps) or step % 20 == 0) and os.environ.get("RANK", "0") == "0":
            print(f"step {step}: loss {loss.item():.2f}, {torch.stack(accuracies).mean():.0%} within 8 px", flush=True)
            accuracies.clear()
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
