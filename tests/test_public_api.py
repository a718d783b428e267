"""The public names and signatures, pinned. Released programs must keep working, so a line may only grow or be added.

After adding to the interface, rewrite the pin with `python tests/test_public_api.py` and read the difference.
"""

import inspect
from operator import attrgetter
from pathlib import Path
from typing import Protocol

import pairdata
from pairdata.cli.arguments import make_parser
from pairdata.samples.sample import KEYS

PIN = Path(__file__).with_name("public_api.txt")
RETURNED = {
    "threaded_loader()": "loading.batches.Batches",
    "PairLoader.plan()": "planning.plan.Plan",
    "evaluate()": "evaluation.result.Result",
    "predict()": "evaluation.predict.Predictions",
    "compare()[]": "evaluation.comparison.Difference",
    "summary()": "datasets.summary.Summary",
    "check()": "audit.report.Report",
    "check().pairs[]": "audit.examine.Finding",
}
# Like the classes above, the types are only named by a user, and never called.
RETURNED |= {f"types.{name}": f"types.{name}" for name in pairdata.types.__all__}


# How the stages call one another. These have no underscore because other modules use them, but are no promise.
INTERNAL = """all_notices apply apply_to_batch choose_windows describe_frames describe_image describe_pair fetch_entry
first_attempt frames_beside identify_image identify_pair image_source images_in_item is_known join_loaders lines_of
is_posed forms_clips frame_key image_keys map_names may_have_points points_of_pair reads_images_alike row_of
differs_by_epoch knows_occlusion option_names overlaps prepare_pass scene_numbers shape_at window with_members
add_rows has_convention is_deep_image fetch_listing member_datasets of own_summary rows warnings
map_pixels map_plane name_image notices open_frame plan_attempt probe provenance samples_per_pixel scene_table
identify_frame spec_methods split_units undo_on_batch with_seed"""


def signature(function):
    found = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def public():
    modules = {
        "": pairdata,
        **{f"{name}.": getattr(pairdata, name) for name in ("device", "extend", "metrics", "recipes", "transforms")},
    }
    named = {prefix + name: getattr(module, name) for prefix, module in modules.items() for name in module.__all__}
    return named | {name: attrgetter(path)(pairdata) for name, path in RETURNED.items()}


def both_kinds_of_mix():
    pairs = pairdata.auto_pairs(pairdata.DemoImages(1))
    return pairdata.Mix([pairs]), pairdata.Mix([pairdata.PairLoader(pairs)])


def methods(cls):
    """The public methods and properties that pairdata gives a class; of transforms, only the bases' are for users."""
    if Protocol in cls.__bases__:  # Its methods are the user's.
        return {}
    bases = pairdata.Effect, pairdata.StillTransform, pairdata.extend.GeometricTransform
    if issubclass(cls, pairdata.transforms.base.Transform) and cls not in bases:
        return {}
    kinds = [type(mix) for mix in both_kinds_of_mix()] if cls is pairdata.Mix else [cls]
    owners = [owner for kind in kinds for owner in kind.__mro__ if owner.__module__.startswith("pairdata")]
    exported = [
        owner
        for owner in owners
        if owner is not cls
        and any(getattr(module, owner.__name__, None) is owner for module in (pairdata, pairdata.extend))
    ]
    names = {name for owner in owners for name in vars(owner)} - {name for owner in exported for name in dir(owner)}
    members = {
        name: next(getattr(kind, name) for kind in kinds if hasattr(kind, name))
        for name in sorted(names)
        if not name.startswith("_") and name not in INTERNAL.split()
    }
    return {
        name: member for name, member in members.items() if inspect.isroutine(member) or isinstance(member, property)
    }


def public_bases(cls):
    """The classes that a user may test for with `isinstance`: exported ones, and those of Python and torch."""
    exported = {id(value) for value in public().values()}
    return [
        base.__name__ if id(base) in exported else f"{base.__module__.partition('.')[0]}.{base.__name__}"
        for base in cls.__mro__[1:]
        if id(base) in exported or (base.__module__.startswith(("torch", "builtins")) and base is not object)
    ]


def sample_keys():
    """Each key that a pair's sample can have, with its type and shape."""
    loader = pairdata.PairLoader(pairdata.auto_pairs(pairdata.DemoImages(1)), (12, 16), what=KEYS, seed=0)
    for key, value in sorted(loader[0].items()):
        form = f" {value.dtype} {tuple(value.shape)}" if hasattr(value, "shape") else ""
        yield f"sample[{key!r}] {type(value).__name__}{form}"


def lines():
    for name, value in public().items():
        is_alias = "." in name and getattr(pairdata, name.split(".")[1], None) is value
        is_callable = (inspect.isclass(value) and not issubclass(value, Exception)) or inspect.isfunction(value)
        yield name + (
            signature(value.__init__ if value is pairdata.Mix else value)
            if is_callable and not is_alias and name not in RETURNED
            else ""
        )
        if inspect.isclass(value) and not is_alias and (bases := public_bases(value)):
            yield f"{name} is a {', '.join(bases)}"
        for method, member in methods(value).items() if inspect.isclass(value) and not is_alias else ():
            yield f"{name}.{method}{signature(member) if callable(member) else ''}"
    for kind, mix in zip(("datasets", "loaders"), both_kinds_of_mix(), strict=True):
        yield f"a Mix of {kind} is a {', '.join(public_bases(type(mix)))}"
    yield from sample_keys()
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():  # noqa: SLF001
        yield f"pairdata {command} " + " ".join(
            "|".join(action.option_strings) or action.metavar
            for action in parser._actions  # noqa: SLF001
        )


def test_the_interface_is_the_pinned_one():
    assert list(lines()) == PIN.read_text().splitlines()


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in lines()))
