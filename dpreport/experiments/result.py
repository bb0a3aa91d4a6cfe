"""What the results of every kind of experiment have in common."""

from abc import abstractmethod

from dpreport.model import Model
from dpreport.notes import Note


class Skipped(Model):
    """An attribute or an experiment that has no result, and why."""

    name: str
    reason: Note


class ExperimentResult(Model):
    name: str
    kind: str

    @property
    @abstractmethod
    def studied(self) -> list[str]:
        """The attributes that it took up. No value of any other is stored or shown."""
