"""Runs in imbalanced-learn's own environment: `synthesisers.py FOLDER AMOUNT...` reads
original.csv, and writes smote.csv and cart.csv."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTENC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

folder = Path(sys.argv[1])
real = pd.read_csv(folder / "original.csv")
labels = [x for x in real if x not in sys.argv[2:]]


def smote():
    """SMOTE-NC with its defaults. It needs classes, so each sex is doubled."""
    sex = real[next(x for x in real if x.lower() in ("sex", "gender"))]
    sizes = (2 * sex.value_counts()).to_dict()
    sampler = SMOTENC(labels, sampling_strategy=sizes, random_state=0)
    return sampler.fit_resample(real.astype(dict.fromkeys(labels, str)), sex)[0][len(real) :]


def cart():
    """Reiter's (2005) method with scikit-learn's trees, grown until a leaf may hold one row.

    Each column is drawn from the real rows in the leaf that the columns before it lead to.
    """
    rng = np.random.default_rng(0)
    codes = real.assign(**{x: real[x].factorize()[0] for x in labels}).to_numpy(float)
    donors = rng.integers(len(real), size=codes.shape)
    for at, name in list(enumerate(real))[1:]:
        kind = DecisionTreeClassifier if name in labels else DecisionTreeRegressor
        tree = kind(min_samples_leaf=1, random_state=0).fit(codes[:, :at], codes[:, at])
        leaves = pd.Series(tree.apply(codes[:, :at]))
        members = leaves.groupby(leaves).indices
        made = codes[donors[:, :at], np.arange(at)]
        donors[:, at] = [rng.choice(members[x]) for x in tree.apply(made)]
    return pd.DataFrame({x: real[x].to_numpy()[donors[:, at]] for at, x in enumerate(real)})


for make in (smote, cart):
    make().to_csv(folder / f"{make.__name__}.csv", index=False)
