"""Matching a column of labels, which the shared file may have respelt, masked or grouped."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from dpreport.auditing.attacks.tables import ANY
from dpreport.auditing.matching.written import SUPPRESSED, Matched, Written
from dpreport.data.cells import Format
from dpreport.data.inference.formats import NO_VALUE
from dpreport.schema.labels import Hierarchy

_WHOLE = re.compile(r"(-?)0*(\d+)(?:[.,]0+)?")


def match_labels(
    form: Format,
    hierarchy: Hierarchy | None,
    real: Sequence[Written],
    shared: Written,
    rng: np.random.Generator,
) -> Matched:
    labels = _Labels(form, hierarchy)
    own = [labels.add(x) for x in form.keys(real[0].texts)]
    holdout = [np.array([*map(labels.code, form.keys(x.texts))])[x.codes] for x in real[1:]]
    true = np.concatenate([np.array(own)[real[0].codes], *holdout])

    keys, known = form.keys(shared.texts), len(labels.codes)
    labels.close()
    codes = np.array([*map(labels.code, keys)])
    new = np.flatnonzero(codes >= known).tolist()
    starred = np.isin(np.arange(len(keys)), [x for x in new if SUPPRESSED.fullmatch(str(keys[x]))])
    groups = {x: held for x in new if not starred[x] and (held := labels.within(str(keys[x])))}
    grouped = np.isin(np.arange(len(keys)), list(groups))

    # A real label that is not shared as it is goes to the smallest group that holds it.
    regrouped = np.arange(known, dtype=np.float64)
    for at in sorted(groups, key=lambda x: -len(groups[x])):
        regrouped[groups[at]] = codes[at]
    plain = codes[codes < known].astype(np.int64)
    regrouped[plain] = plain
    if np.isnan(codes).any() and not np.isnan(true).any():
        # The original's "?" or "unknown" has become a blank.
        gone = [at for key, at in labels.codes.items() if at < known and NO_VALUE.fullmatch(key)]
        true = np.where(np.isin(true, np.setdiff1d(gone, plain)), np.nan, true)

    sizes = np.array([len(groups.get(x, ())) for x in range(len(keys))])
    members = np.array([*(x for at in sorted(groups) for x in groups[at]), 0])
    pick = (sizes.cumsum() - sizes)[shared.codes] + rng.integers(sizes[shared.codes].clip(1))
    vague = starred | (grouped & ~np.isin(codes, regrouped))
    counts = shared.counts
    return Matched(
        real=np.append(regrouped, np.nan)[np.nan_to_num(true, nan=-1).astype(np.int64)],
        shared=np.where(vague, ANY, codes)[shared.codes],
        true=true,
        taken=np.where(grouped[shared.codes], members[pick], codes[shared.codes]),
        labels=list(labels.codes),
        understood=int(counts[(codes < known) | grouped].sum()),
        grouped=int(counts[grouped].sum()),
        suppressed=int(counts[starred].sum()),
        strange=int(counts[(codes >= known) & ~grouped & ~starred].sum()),
    )


def counts_up(column: Written) -> bool:
    """Whether the texts are numbered without a gap or a repeat, as in 1, 2, 3 or P001, P002."""
    numbers = [re.fullmatch(r"\D*(\d{1,15})(\.0+)?", x.strip()) for x in column.texts]
    found = {int(x[1]) for x in numbers if x}
    return len(found) == len(numbers) == max(found, default=0) - min(found, default=0) + 1


class _Labels:
    """Codes for keys: the real tables' first, and after `close` the shared file's own."""

    def __init__(self, form: Format, hierarchy: Hierarchy | None) -> None:
        self.form, self.hierarchy = form, hierarchy
        self.codes: dict[str, int] = {}
        self._real: dict[str, int] = {}
        self._wholes: defaultdict[str, list[int]] = defaultdict(list)
        self._starts: dict[int, Mapping[str, list[int]]] = {}

    def add(self, key: str | None) -> float:
        if key is None:
            return np.nan
        if key not in self.codes and not self._real and (whole := _whole(key)):
            self._wholes[whole].append(len(self.codes))
        return float(self.codes.setdefault(key, len(self.codes)))

    def code(self, key: str | None) -> float:
        """1.0 is the label 1, and 501 is 00501, unless the real tables tell them apart."""
        if key and key not in self.codes and len(same := self._wholes.get(_whole(key), [])) == 1:
            return float(same[0])
        return self.add(key)

    def close(self) -> None:
        self._real = dict(self.codes)

    def within(self, key: str) -> list[int]:
        """The real labels under a hierarchy's label, a mask such as 021**, or a set {a, b}."""
        if key in self._ancestors:
            return self._ancestors[key]
        if (start := key.rstrip("*")) != key:
            return self._starting(len(start)).get(start, [])
        if re.fullmatch(r"\{.*\}|\[.*\]|.+\|.+", key):
            parts = self.form.keys([x.strip(" '\"") for x in re.split("[,;|]", key.strip("{}[]"))])
            return [self._real[x] for x in parts if x in self._real]
        return []

    @cached_property
    def _ancestors(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for path in self.hierarchy.paths.values() if self.hierarchy else ():
            leaf, *above = self.form.keys(path)
            for key in set(above) if leaf in self._real else ():
                found[str(key)].append(self._real[str(leaf)])
        return dict(found)

    def _starting(self, length: int) -> Mapping[str, list[int]]:
        if length not in self._starts:
            found = self._starts[length] = defaultdict(list)
            for key, code in self._real.items():
                found[key[:length]].append(code)
        return self._starts[length]


def _whole(key: str) -> str:
    found = _WHOLE.fullmatch(key)
    return found[1] + found[2] if found else ""
