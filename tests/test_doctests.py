"""Every example in a docstring runs, and every public function has one."""

import doctest
import importlib
import inspect

import pytest

import dpreport
from tests.support import ROOT

MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "dpreport").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
FUNCTIONS = [x for x in dpreport.__all__ if inspect.isfunction(getattr(dpreport, x))]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_explains_each_argument_and_has_an_example(name):
    function = getattr(dpreport, name)
    arguments = inspect.signature(function).parameters
    assert [x for x in arguments if f"{x}: " not in function.__doc__] == []
    assert ">>>" in function.__doc__
