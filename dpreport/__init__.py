"""Choose and defend a differential-privacy ε for every attribute of a table."""

from importlib.metadata import version

from dpreport.auditing.result import Audit
from dpreport.commands.audit import audit
from dpreport.commands.build import build, render
from dpreport.commands.check import check
from dpreport.commands.export import export
from dpreport.commands.init import init
from dpreport.commands.ledger import ledger
from dpreport.errors import DpreportError, InputError, PolicyError
from dpreport.results import Report

__version__ = version("dpreport")

__all__ = [
    "Audit",
    "DpreportError",
    "InputError",
    "PolicyError",
    "Report",
    "audit",
    "build",
    "check",
    "export",
    "init",
    "ledger",
    "render",
]
