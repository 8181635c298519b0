"""What the tuning benchmarks search: tables, and real scikit-learn models.

Fits, searches and policies are kept in `build/`, under a hash of the code that made them.
"""

import hashlib
import json
import math
import os
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import optuna
from common import ROOT, TUNING, wherenext
from sklearn import datasets
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from wherenext.tuning.past import read_table_history


def digest(*files):
    versions = version("optuna") + version("scikit-learn")
    return hashlib.sha256(versions.encode() + b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:12]


SOURCE = ROOT / "src/wherenext/tuning"
CACHE = ROOT / "build/tuning" / digest(Path(__file__), SOURCE / "comparison/baselines.py")
OUR_CACHE = CACHE / digest(*SOURCE.rglob("*.py"), *SOURCE.rglob("*.safetensors"))
LEVELS = 32
TABLES = ("svm", "xgboost", "nmt", "deepar")
LICENSED = TABLES[1:]
"""Those that a policy may be trained on."""
optuna.logging.set_verbosity(optuna.logging.ERROR)


def kept(file, compute, *arguments):
    """What `compute` gives, which is worked out once."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute(*arguments)))
    return json.loads(file.read_text())


def table_of(name):
    with warnings.catch_warnings(action="ignore"):  # that its costs are left out
        return read_table_history(TUNING / f"{name}.csv", "maximize")


def policy_without(table):
    """A policy that is trained as the shipped one was, but has not seen this table."""
    if table not in LICENSED:
        return "shipped"
    if not (run := OUR_CACHE / f"policy without {table}").exists():
        others = (TUNING / f"{name}.csv" for name in LICENSED if name != table)
        draft = run.with_name(f"unfinished {os.getpid()}")
        wherenext("tuning", "train", *others, "--preset=shipped", "--out", draft)
        draft.rename(run)
    return run


def real(trial, name, low, high, log=True):
    """Every sampler sees a continuous range. The model gets the nearest of `LEVELS` values, so that fits recur."""
    value, levels = trial.suggest_float(name, low, high, log=log), (np.geomspace if log else np.linspace)
    grid = levels(low, high, LEVELS)
    return float(grid[abs(np.log(grid / value) if log else grid - value).argmin()])


def svc(trial):
    kernel = trial.suggest_categorical("kernel", ["linear", "rbf", "poly"])
    own = {} if kernel == "linear" else {"gamma": real(trial, "gamma", 1e-6, 10)}
    own |= {"degree": trial.suggest_int("degree", 2, 5)} if kernel == "poly" else {}
    return SVC(C=real(trial, "C", 1e-3, 1e3), kernel=kernel, max_iter=3000, **own)


def svr(trial):
    return SVR(C=real(trial, "C", 1e-2, 100), gamma=real(trial, "gamma", 1e-4, 10), epsilon=real(trial, "e", 1e-3, 2))


def tree(trial, kind=DecisionTreeClassifier):
    return kind(
        max_depth=trial.suggest_int("depth", 1, 20),
        min_samples_leaf=trial.suggest_int("leaf", 1, 60, log=True),
        max_features=real(trial, "features", 0.05, 1, log=False),
        ccp_alpha=real(trial, "pruning", 1e-5, 0.1),
        random_state=0,
    )


def regression_tree(trial):
    return tree(trial, DecisionTreeRegressor)


def neighbours(trial):
    return make_pipeline(
        PCA(trial.suggest_int("components", 2, 30), whiten=trial.suggest_categorical("whiten", [False, True])),
        KNeighborsClassifier(
            trial.suggest_int("k", 1, 60, log=True),
            weights=trial.suggest_categorical("weights", ["uniform", "distance"]),
            p=trial.suggest_int("p", 1, 2),
            algorithm="brute",
        ),
    )


def sgd(trial):
    penalty = trial.suggest_categorical("penalty", ["l2", "l1", "elasticnet"])
    schedule = trial.suggest_categorical("schedule", ["optimal", "constant", "invscaling"])
    own = {"l1_ratio": real(trial, "l1_ratio", 0, 1, log=False)} if penalty == "elasticnet" else {}
    own |= {} if schedule == "optimal" else {"eta0": real(trial, "eta0", 1e-6, 10)}
    loss, alpha = trial.suggest_categorical("loss", ["hinge", "log_loss"]), real(trial, "alpha", 1e-7, 10)
    return SGDClassifier(loss, penalty=penalty, alpha=alpha, learning_rate=schedule, max_iter=5, random_state=0, **own)


def boosting(trial):
    return GradientBoostingRegressor(
        n_estimators=trial.suggest_int("trees", 3, 20),
        learning_rate=real(trial, "rate", 0.01, 1),
        max_depth=trial.suggest_int("depth", 1, 6),
        subsample=real(trial, "subsample", 0.1, 1, log=False),
        min_samples_leaf=trial.suggest_int("leaf", 1, 60, log=True),
        max_features=real(trial, "features", 0.1, 1, log=False),
        random_state=0,
    )


def forest(trial):
    return ExtraTreesClassifier(
        5,
        criterion=trial.suggest_categorical("criterion", ["gini", "entropy"]),
        max_depth=trial.suggest_int("depth", 1, 16),
        min_samples_split=trial.suggest_int("split", 2, 64, log=True),
        max_features=real(trial, "features", 0.02, 1),
        random_state=0,
    )


def logistic(trial):
    reduced = PCA(trial.suggest_int("components", 1, 30), whiten=trial.suggest_categorical("whiten", [False, True]))
    return make_pipeline(reduced, LogisticRegression(C=real(trial, "C", 1e-5, 1e4), max_iter=20))


def kernel_ridge(trial):
    kernel = trial.suggest_categorical("kernel", ["rbf", "laplacian", "poly"])
    own = {"degree": trial.suggest_int("degree", 2, 4)} if kernel == "poly" else {}
    return KernelRidge(real(trial, "alpha", 1e-4, 100), kernel=kernel, gamma=real(trial, "gamma", 1e-5, 10), **own)


def classifiers(trial):
    match trial.suggest_categorical("model", ["svc", "bayes", "tree", "ridge"]):
        case "svc":
            return SVC(C=real(trial, "C", 1e-2, 1e3), gamma=real(trial, "gamma", 1e-5, 10))
        case "bayes":
            return GaussianNB(var_smoothing=real(trial, "smoothing", 1e-12, 1e-3))
        case "tree":
            return DecisionTreeClassifier(max_depth=trial.suggest_int("depth", 2, 20), random_state=0)
    return RidgeClassifier(real(trial, "alpha", 1e-3, 100))


def regressors(trial):
    match trial.suggest_categorical("model", ["svr", "tree", "neighbours", "linear"]):
        case "svr":
            return svr(trial)
        case "tree":
            return regression_tree(trial)
        case "neighbours":
            return KNeighborsRegressor(trial.suggest_int("k", 1, 60, log=True))
    return ElasticNet(real(trial, "alpha", 1e-4, 10), l1_ratio=real(trial, "l1_ratio", 0.05, 1, log=False))


TEST = [
    *((model, "digits") for model in (svc, tree, neighbours, sgd, forest)),
    *((model, "cancer") for model in (logistic, classifiers)),
    *((model, "diabetes") for model in (svr, boosting, kernel_ridge, regressors)),
]
VALIDATION = [
    *((model, "cancer") for model in (svc, tree, sgd)),
    *((model, "friedman") for model in (svr, regression_tree, kernel_ridge, regressors)),
    (classifiers, "digits"),
]
"""Constants were chosen on these. Seven of the test searches have the space of one of them, on other data."""


@cache
def data(name):
    """The digits are left as they are, and the rest are standardised."""
    if name.endswith("digits"):
        x, y = datasets.load_digits(return_X_y=True)
        return (x, y) if name == "all digits" else (x[::3], y[::3])
    if name == "cancer":
        x, y = datasets.load_breast_cancer(return_X_y=True)
        return scale(x), y
    x, y = (
        datasets.load_diabetes(return_X_y=True) if name == "diabetes" else datasets.make_friedman1(300, random_state=0)
    )
    return scale(x), scale(y)


class Objective:
    """Accuracy or R², by two-fold cross-validation."""

    def __init__(self, model, dataset):
        self.name, self._model, self._dataset = f"{model.__name__} on {dataset}", model, dataset
        self._file = CACHE / f"{self.name}.jsonl"
        CACHE.mkdir(parents=True, exist_ok=True)
        self._file.touch()
        self._known = dict(map(json.loads, self._file.read_text().splitlines()))

    def __call__(self, trial):
        estimator = self._model(trial)
        key = str([vars(step) for _, step in getattr(estimator, "steps", [("", estimator)])])
        if key not in self._known:
            x, y = data(self._dataset)
            with warnings.catch_warnings(action="ignore"):
                folds = KFold(2, shuffle=True, random_state=0).split(x)
                self._known[key] = math.fsum(clone(estimator).fit(x[a], y[a]).score(x[b], y[b]) for a, b in folds) / 2
            with self._file.open("a") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]

    def search(self, sampler, trials):
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(self, n_trials=trials)
        return study
