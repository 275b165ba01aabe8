"""The doors reword advice by its text, so a message that changes must not leave them behind."""

import ast
import inspect
from pathlib import Path

import pytest

import logitkit as lk
from logitkit.cli import console
from logitkit.sklearn import base


@pytest.fixture(scope="module")
def messages():
    """The library's own strings, without docstrings and the doors that reword them."""
    doors, found = {Path(inspect.getfile(door)).parent for door in (console, base)}, []
    for file in Path(lk.__file__).parent.rglob("*.py"):
        if file.parent not in doors:
            nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            constants = (node for node in nodes if isinstance(node, ast.Constant))
            found += [str(node.value) for node in constants if node not in docstrings]
    return "\n".join(found)


@pytest.mark.parametrize("advice", [*console._AS_FLAGS, *base._ADVICE])
def test_advice_that_a_door_rewords_is_still_given(messages, advice):
    assert advice in messages
