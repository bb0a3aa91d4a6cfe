"""The policy's defaults that depend on the plan and on the ledger."""

import re

from dpreport.config import Config, read_text
from dpreport.model import Share
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products import catalogue
from dpreport.release.store.folder import LEDGER, Store
from dpreport.release.store.formats import Fields, decode

# A ledger line from before the policy had a default δ, and protected presence by default.
_EARLIER = re.compile(r'^.*"format"\s*:\s*[12]\b.*$', re.MULTILINE)


def settled(config: Config, *exporting: Share) -> Config:
    """The config under the terms that hold for its plan, its ledger and any export at hand.

    Lines of formats 1 and 2 keep their totals. They are totalled for values, and where the
    default δ would change that total, ε and δ go on being added up.
    """
    store = Store(config)
    spent = [x.share for x in store.history()]
    config = catalogue.sharing(config, [*catalogue.planned(config), *spent, *exporting])
    if not (earlier := _earlier(store)):
        return config
    config = config.with_defaults(protects="values")
    terms = config.policy.terms
    added = Accountant(protects=terms.protects).total(earlier)
    kept = not added.delta and terms.total(earlier) == added
    return config if kept else config.with_defaults(delta=None)


def _earlier(store: Store) -> list[PrivacyLoss]:
    def without_id(line: Fields) -> Fields:
        return {key: x for key, x in line.items() if key != "id"}

    path = store.folder / LEDGER
    lines = _EARLIER.findall(read_text(path)) if path.exists() else []
    return [decode(x, Spend, str(path), {2: without_id}).cost for x in lines]
