"""From a source's text to attributes: inferred for the internal site, declared for a release."""

from dpreport.reading.profiled import ProfiledTable, read_table

__all__ = ["ProfiledTable", "read_table"]
