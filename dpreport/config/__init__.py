"""The config: its keys, their checks, and how it is loaded."""

from dpreport.config.fields import column_key, read_text
from dpreport.config.loading import DEFAULT_CONFIG, ConfigLike, load_config, load_inputs
from dpreport.config.root import Config

__all__ = [
    "DEFAULT_CONFIG",
    "Config",
    "ConfigLike",
    "column_key",
    "load_config",
    "load_inputs",
    "read_text",
]
