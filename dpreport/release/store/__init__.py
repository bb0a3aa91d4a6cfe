"""The `releases/` folder beside a config: reports that are written once, and the ledger."""

from dpreport.release.store.folder import Store

__all__ = ["Store"]
