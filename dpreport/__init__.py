"""Choose and defend a differential-privacy ε for every attribute of a table."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

from dpreport.errors import DpreportError, InputError, PolicyError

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
    "publish",
    "render",
]

if TYPE_CHECKING:
    from dpreport.auditing.result import Audit
    from dpreport.commands.audit import audit
    from dpreport.commands.build import build, render
    from dpreport.commands.check import check
    from dpreport.commands.export import export
    from dpreport.commands.init import init
    from dpreport.commands.ledger import ledger
    from dpreport.commands.publish import publish
    from dpreport.results import Report
else:
    # Any other name is in the command's module of that name.
    _MODULES = {"Audit": "auditing.result", "Report": "results", "render": "commands.build"}

    def __getattr__(name: str) -> object:
        """The library takes seconds to load, so that waits until a part of it is asked for."""
        if name not in __all__:
            raise AttributeError(f"module 'dpreport' has no attribute {name!r}")
        import_module("dpreport.site.writing")  # tells Jupyter how to show a report
        return getattr(import_module(f"dpreport.{_MODULES.get(name, f'commands.{name}')}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
