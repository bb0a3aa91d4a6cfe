"""From a TOML file, a data file or a mapping to a checked config."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dpreport.config.codebook.labelled import is_package
from dpreport.config.fields import read_text
from dpreport.config.root import Config, ExperimentSettings
from dpreport.config.text import line_of
from dpreport.errors import InputError, suggest

DEFAULT_CONFIG = Path("dpreport.toml")

ConfigLike = Config | Mapping[str, Any] | str | PathLike[str]


def load_config(given: ConfigLike = DEFAULT_CONFIG) -> Config:
    """The checked config. A path not ending in .toml is a data file, with default settings."""
    if isinstance(given, Config):
        return given
    if isinstance(given, Mapping):
        return _validate(given, Path(), "config")
    path = as_path(given, "A config")
    if path.suffix.lower() != ".toml":
        # With no column named, its labels can reach the internal site alone.
        book = {"codebook": path.name} if is_package(path) else {}
        return _validate({"data": {"path": path.name, **book}}, path.parent, str(path))
    # Unlike `Path.is_file`, this answers for a name that is too long or out of reach.
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{path}: no such config. `dpreport init DATA` writes one.")
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} has lists nested too deeply, or an endless number.") from None
    return _validate(settings, path.parent, str(path), path, text)


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | PathLike) or "\0" in str(given):
        raise InputError(f"{what} must be given as a path, not this {type(given).__name__}.")
    return Path(given)


def load_inputs(
    source: ConfigLike | pd.DataFrame, config: ConfigLike | None
) -> tuple[Config, pd.DataFrame | None]:
    """The config and any DataFrame, from a config, a data file, or a frame and its `config`."""
    if isinstance(source, pd.DataFrame):
        return load_config({} if config is None else config), source
    if config is not None:
        raise InputError("`config` goes with a DataFrame. Pass a config as the first argument.")
    return load_config(source), None


def _validate(
    settings: Mapping[str, Any], folder: Path, origin: str, file: Path | None = None, text: str = ""
) -> Config:
    try:
        context = {"folder": folder, "file": file, "text": text}
        config = Config.model_validate(settings, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        if line := line_of(text, list(_key_path(first, settings))):
            origin = f"{origin}, line {line}"
        raise InputError(f"{origin}: {_explain(first, settings)}") from None
    config.check_private_joins()
    return config


def _explain(error: ErrorDetails, settings: Mapping[str, Any]) -> str:
    key = ".".join(_key_path(error, settings))
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}. {suggest(str(error['loc'][-1]), _keys_beside(error['loc']))}"
    if error["type"].startswith("union_tag"):
        *kinds, last = (x.model_fields["kind"].default for x in _models_in(ExperimentSettings))
        return f"{key}.kind must be {', '.join(kinds)} or {last}."
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return f"{key} must be a table of settings."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key}: {message}{'' if message[-1] in '.?' else '.'}"


def _key_path(error: ErrorDetails, settings: Any) -> Iterator[str]:
    """The keys as the user wrote them, without the names of types that pydantic adds."""
    location = list(error["loc"])
    if location[:1] == ["experiments"]:
        del location[2:3]
    for step in location:
        if isinstance(settings, Mapping) and (step in settings or error["type"] == "missing"):
            settings = settings.get(step)
            yield str(step)


def _keys_beside(location: tuple[int | str, ...]) -> list[str]:
    models: list[type[BaseModel]] = [Config]
    for step in location[:-1]:
        tagged = [x for x in models if len(models) > 1 and x.model_fields["kind"].default == step]
        if tagged:
            models = tagged
        elif field := models[0].model_fields.get(str(step)):
            models = list(_models_in(field.annotation)) or models
    return list(models[0].model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
