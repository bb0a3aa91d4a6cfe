"""Choose and defend a differential-privacy ε for every attribute of a table."""

from importlib.metadata import version

from dpreport.build import build, render
from dpreport.check import check
from dpreport.errors import DpreportError, InputError, PolicyError
from dpreport.export import export
from dpreport.init import init
from dpreport.results import Report

__version__ = version("dpreport")

__all__ = [
    "DpreportError",
    "InputError",
    "PolicyError",
    "Report",
    "build",
    "check",
    "export",
    "init",
    "render",
]
