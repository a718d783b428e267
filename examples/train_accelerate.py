"""Train small dense descriptors with Accelerate, from the Hydra config beside this file.

python examples/train_accelerate.py epochs=10 "loader.crop=[192,192]" checkpoint=run
accelerate launch --num_processes 2 examples/train_accelerate.py
"""

import os

import hydra
import torch
from accelerate import Accelerator
from omegaconf import DictConfig
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from pairdata import PairLoader, from_spec, gather, masked_mean, sample_matches, threaded_loader
from pairdata.types import Batch


class Progress:
    """The number of steps taken, for Accelerate's checkpoints."""

    steps = 0

    def state_dict(self) -> dict[str, int]:
        return {"steps": self.steps}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.steps = state["steps"]


def matching_loss(net: nn.Module, batch: Batch) -> torch.Tensor:
    """Each sampled point of image 1 must pick out its match among the sampled points of image 2."""
    xy1, xy2, valid = sample_matches(batch, 64)
    features1, features2 = normalize(net(torch.cat([batch["img1"], batch["img2"]]))).chunk(2)
    scores = gather(features1, xy1) @ gather(features2, xy2).mT / 0.1
    own = torch.arange(scores.shape[1], device=scores.device).expand(len(scores), -1)
    return masked_mean(cross_entropy(scores.mT, own, reduction="none"), valid)


@hydra.main(".", "train_accelerate", version_base=None)
def main(config: DictConfig) -> None:
    accelerator, progress = Accelerator(), Progress()
    loader = PairLoader(from_spec(config.data), **config.loader)
    batches = threaded_loader(loader, workers=config.workers, batch_size=config.batch_size)

    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=3, dilation=3))
    net, optimizer, batches = accelerator.prepare(net, torch.optim.Adam(net.parameters(), 3e-3), batches)
    accelerator.register_for_checkpointing(progress)
    if config.checkpoint and os.path.isdir(config.checkpoint):
        accelerator.load_state(config.checkpoint)

    first_epoch, done = divmod(progress.steps, len(batches))
    for epoch in range(first_epoch, config.epochs):
        batches.set_epoch(epoch)
        for batch in accelerator.skip_first_batches(batches, done) if epoch == first_epoch else batches:
            torch.manual_seed(progress.steps)  # A resumed run then draws the same points.
            loss = matching_loss(net, batch)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            progress.steps += 1
            if progress.steps % len(batches) == 0:
                accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}")
            is_last = progress.steps in (config.stop_after, config.epochs * len(batches))
            if config.checkpoint and (is_last or progress.steps % config.save_every == 0):
                accelerator.save_state(config.checkpoint)
            if is_last:
                return accelerator.end_training()


if __name__ == "__main__":
    main()
