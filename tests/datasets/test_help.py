"""What `help()` and `inspect.signature` show of the datasets."""

import inspect

import pytest
from test_public_api import INTERNAL

from pairdata import Cache, ImgFolder, Packed, PairList, ParallaxPairs, PosedFrames, Sintel, TransformedPairs
from pairdata.extend import Notes


@pytest.mark.parametrize(
    "cls", [Cache, ImgFolder, Notes, Packed, PairList, ParallaxPairs, PosedFrames, Sintel, TransformedPairs]
)
def test_internal_methods_say_that_they_are_internal(cls):
    members = {name: getattr(cls, name) for name in INTERNAL.split() if hasattr(cls, name)}
    docstrings = {
        name: inspect.getdoc(member) or "" for name, member in members.items() if not isinstance(member, bool | tuple)
    }
    assert docstrings
    assert [name for name, docstring in docstrings.items() if not docstring.startswith("Internal.")] == []


def test_packed_needs_its_folder():
    assert inspect.signature(Packed).parameters["folder"].default is inspect.Parameter.empty
    with pytest.raises(TypeError, match="folder"):
        Packed()
