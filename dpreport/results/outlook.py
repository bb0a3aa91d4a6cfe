"""What `dpreport publish` would do with a report's plan, or has done."""

from dpreport.config.fields import Period
from dpreport.model import Model, Share
from dpreport.notes import Note
from dpreport.privacy.accountant import Total


class Outlook(Model):
    """One `release` of `shares`, at an `epsilon` that comes from the config alone.

    `asked` is whether the config plans them. `blocked` says why the command would be refused, and
    `done` names the release that carried the plan out. `enough` is whether every target would be
    met, and if not, `needs` is the next round ε at which they would. Only an internal report has
    those two.

    Under a limit for each `span`, such as a year, that many `releases` share it. `fitting` is how
    many more the ledger would admit, and `overall` is a person's total over all periods so far.
    """

    release: str
    shares: list[Share]
    asked: bool = True
    epsilon: float | None = None
    gaussian: bool = False
    blocked: Note | None = None
    done: str | None = None
    enough: bool | None = None
    needs: float | None = None
    every: Period | None = None
    span: str | None = None
    releases: int | None = None
    fitting: int = 0
    overall: Total | None = None

    @property
    def size(self) -> Note:
        """What each release gets, and when the budget ends."""
        return Note("publishing.size", **self.model_dump(include=_SIZE))

    @property
    def advice(self) -> Note | None:
        """Whether that is enough."""
        if self.enough is None:
            return None
        return Note("publishing.enough" if self.enough else "publishing.short", needs=self.needs)


_SIZE = {"epsilon", "gaussian", "every", "span", "releases", "fitting"}
