"""Checks on how a kernel is refused."""

import contextlib
import traceback

import pytest


def causes(error):
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


@contextlib.contextmanager
def refused(message, line=None, kind=ValueError):
    """The block must fail with a `kind` that says `message`, and show the user's `line` of source."""
    with pytest.raises(Exception) as caught:
        yield caught
    chain = list(causes(caught.value))
    assert any(isinstance(error, kind) and message in str(error) for error in chain), caught.value
    if line is not None:
        frames = [frame.line for error in chain for frame in traceback.extract_tb(error.__traceback__)]
        assert any(line in text for text in [*map(str, chain), *frames])
