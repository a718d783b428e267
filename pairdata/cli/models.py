"""The options that `pairdata eval` and `pairdata predict` share: `--model` and `--set`."""

import ast
import os
from collections.abc import Sequence
from typing import Any

from ..evaluation.models import BUILT_IN
from .shared import users_module


def model_or_folder(name: str) -> Any:
    """Return `name` itself if it is a folder of predictions, and otherwise the model that it names."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if os.path.isdir(name):
        return name
    if "." not in name and ":" not in name:
        raise ValueError(
            f"--model must be {', '.join(BUILT_IN)}, module.function or a folder, but {name!r} is not a folder"
        )
    return named_model(name)


def named_model(name: str) -> Any:
    """Return the model 'sift', 'dis' or 'module.function'. The module may be in the current folder."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    module, _, function = name.replace(":", ".").rpartition(".")
    if not module:
        raise ValueError(f"--model must be {', '.join(BUILT_IN)} or module.function, got {name!r}")
    model = getattr(users_module(module), function, None)
    if not callable(model):
        raise ValueError(f"--model: the module {module} has no function {function!r}")
    return model


def protocol_changes(settings: Sequence[str]) -> dict[str, Any]:
    """Turn the NAME=VALUE texts of `--set` into keyword arguments for `evaluate` or `predict`."""
    changes = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as estimator=poselib; got {setting!r}")
        try:
            changes[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):  # The value is a word, or a size such as 640x480.
            changes[name] = text
    return changes
