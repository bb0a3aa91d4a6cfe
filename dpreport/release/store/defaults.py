"""The policy's defaults that depend on the plan and on the ledger."""

from dpreport.config import Config
from dpreport.model import Share
from dpreport.privacy.accountant import Accountant
from dpreport.products import catalogue
from dpreport.release.store.folder import LEDGER, Store
from dpreport.release.store.ledger import Ledger


def settled(config: Config, *exporting: Share) -> Config:
    """The config under the terms that hold for its plan, its ledger and any export at hand.

    Lines of formats 1 and 2 are from before the policy had defaults, and keep their totals. They
    are totalled for values, and where the default δ would change that, ε and δ go on being added.
    """
    store = Store(config)
    spent = [x.share for x in store.history()]
    config = catalogue.sharing(config, [*catalogue.planned(config), *spent, *exporting])
    if not (earlier := [x.cost for x in Ledger(store.folder / LEDGER).before_format(3)]):
        return config
    config = config.with_defaults(protects="values")
    accountant = config.policy.accountant
    added = Accountant(protects=accountant.protects).total(earlier)
    kept = not added.delta and accountant.total(earlier) == added
    return config if kept else config.with_defaults(delta=None)
