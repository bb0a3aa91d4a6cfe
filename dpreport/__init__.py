"""Choose and defend a differential-privacy ε for every attribute of a table."""

from importlib.metadata import version

from dpreport.audit import audit
from dpreport.build import build, render
from dpreport.check import check
from dpreport.errors import DpreportError, InputError, PolicyError
from dpreport.export import export
from dpreport.init import init
from dpreport.ledger import ledger
from dpreport.results import Report
from dpreport.results.audit import Audit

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
