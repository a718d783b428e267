"""Train torchvision's small RAFT on the `raft` recipe.

python examples/train_flow.py --images photos --steps 1000
python examples/train_flow.py --sintel MPI-Sintel --crop 368 496
"""

import argparse

import torch
from torchvision.models.optical_flow import raft_small

from pairdata import Mix, Sintel, masked_mean, profile, recipes, threaded_loader, to_raft
from pairdata.metrics import end_point_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", help="a folder of photographs to make motion from (default: generated scenes)")
    parser.add_argument("--sintel", help="MPI Sintel's folder, to train on instead")
    parser.add_argument("--crop", type=int, nargs=2, default=(128, 160), metavar=("H", "W"))
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = recipes.raft(Sintel(args.sintel) if args.sintel else args.images, crop=args.crop, seed=0)
    one_long_epoch = Mix([loader], length=args.steps * args.batch_size)
    batches = threaded_loader(one_long_epoch, workers=args.workers, batch_size=args.batch_size, device=device)

    torch.manual_seed(0)
    model = raft_small().to(device)
    optimizer, errors = torch.optim.AdamW(model.parameters(), 4e-4, weight_decay=1e-4), []
    for step, batch in enumerate(profile(batches), 1):
        img1, img2, flow, valid = to_raft(batch, torchvision=True)
        estimates = model(img1, img2, num_flow_updates=6)
        losses = [
            0.8**age * masked_mean((estimate - flow).abs(), valid) for age, estimate in enumerate(estimates[::-1])
        ]
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        errors.append(end_point_error(estimates[-1].detach(), batch))
        if step % 20 == 0 or step == args.steps:
            print(f"step {step}: end-point error {torch.stack(errors).mean():.2f} px", flush=True)
            errors.clear()


if __name__ == "__main__":
    main()
