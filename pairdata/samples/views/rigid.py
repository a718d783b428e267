"""Point maps and the labels of links from depth and cameras, in torch.

All of it is elementwise in float32, since a matmul would lose precision under TF32 or autocast.
"""

from collections.abc import Collection

import torch

from ...transforms.geometry.matrices import inside
from ...truth.depth import AGREEMENT

# In the depth maps that workers send, these values mark pixels that lie beyond the image or are to be ignored.
BEYOND_IMAGE, IGNORED = -1.0, -2.0


def transformed_pixels(matrices: torch.Tensor, depth: torch.Tensor, axis: int) -> torch.Tensor:
    """Apply (..., 3, 4) matrices to (x z, y z, z, 1) for (..., H, W) depths z. The three results lie along `axis`.

    They are NaN where the depth is not positive.
    """
    height, width = depth.shape[-2:]
    x = torch.arange(width, dtype=torch.float32, device=depth.device)
    y = torch.arange(height, dtype=torch.float32, device=depth.device)[:, None]
    z = torch.where(depth > 0, depth, torch.nan)
    results = []
    for row in matrices[..., None, None].unbind(-4):
        of_x, of_y, constant, offset = row.unbind(-3)
        results.append(torch.addcmul(offset, of_x * x + (of_y * y + constant), z))
    return torch.stack(results, axis)


def link_maps(
    matrix: torch.Tensor, depth: torch.Tensor, other_depth: torch.Tensor, kinds: Collection[str]
) -> dict[str, torch.Tensor]:
    """Return `aflow`, and `visible` and `occlusion_known` if they are among `kinds`, for one link of a batch.

    Args:
        matrix: (B, 3, 4), from (x z, y z, z, 1) in the link's first view to the same form in its second view.
        depth: (B, H, W), of the first view. It is 0 where unknown, and negative where a pixel is not real.
        other_depth: The same for the other view.
        kinds: The kinds of map that are needed.

    Returns:
        The maps by kind: `aflow` is (B, 2, H, W), and the other maps are (B, H, W).
    """
    projected = transformed_pixels(matrix, depth, 1)
    z = projected[:, 2]
    aflow = projected[:, :2] / torch.where(z > 0, z, torch.nan)[:, None]
    if "visible" not in kinds and "occlusion_known" not in kinds:
        return {"aflow": aflow}

    height, width = other_depth.shape[-2:]
    in_crop = inside(aflow[:, 0], aflow[:, 1], (width, height))
    column = (torch.where(in_crop, aflow[:, 0], 0) + 0.5).long().clamp(max=width - 1)
    row = (torch.where(in_crop, aflow[:, 1], 0) + 0.5).long().clamp(max=height - 1)
    measured = other_depth.flatten(1).gather(1, (row * width + column).flatten(1)).view_as(z)
    is_occluded = (measured > 0) & ((z - measured).abs() > AGREEMENT * measured)
    return {
        "aflow": aflow,
        "visible": in_crop & (measured >= 0) & ~is_occluded,
        "occlusion_known": (depth > 0) & (~in_crop | (measured > 0) | (measured == BEYOND_IMAGE)),
    }
