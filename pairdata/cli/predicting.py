"""`pairdata predict`."""

import sys
from typing import Any

from ..evaluation.predict import predict
from ..seeding import rank_and_world
from .models import named_model, protocol_changes


def write_predictions(built: Any, args: Any) -> int:
    """Run the model on the pairs, say what was written, and return the command's status."""
    model = named_model(args.model)
    changes = protocol_changes(args.set)
    rank, _ = rank_and_world()
    try:
        written = predict(built, model, args.out, args.protocol, device=args.device, seed=args.seed, **changes)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise
    if rank != 0:  # torchrun would end rank 0, perhaps before it has printed, as soon as another rank returned 1.
        return 0
    print(written)
    return 0 if written.is_complete else 1
