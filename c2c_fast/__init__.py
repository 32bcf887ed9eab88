"""Recode rows across revised classifications, with a probability for each candidate code.

Names load on first use, so that `c2c --help` does not wait for Polars and Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from c2c_fast import forks  # From here on, it sees every fork.
from c2c_fast.errors import (
    AlarmError,
    AlarmWarning,
    C2CError,
    C2CWarning,
    FallbackWarning,
    InputError,
    LimitError,
    MethodError,
    MissingExtraError,
    ModelFileError,
    UnmatchedCodeError,
    UnmatchedWarning,
)
from c2c_fast.version import __version__

if TYPE_CHECKING:
    from c2c_fast import datasets
    from c2c_fast.any_model import prediction_error
    from c2c_fast.crosswalk import Crosswalk, CrosswalkCheck
    from c2c_fast.crosswalk.catalog import schemes
    from c2c_fast.encoding.skills import with_skills
    from c2c_fast.evaluate.report import Report
    from c2c_fast.io.tables import read_table, write_table
    from c2c_fast.methods.auto import Auto
    from c2c_fast.methods.centroid import Centroid
    from c2c_fast.methods.ensemble import Ensemble
    from c2c_fast.methods.forest import RandomForest
    from c2c_fast.methods.knn import KNN
    from c2c_fast.methods.lda import LDA
    from c2c_fast.methods.naive_bayes import NaiveBayes
    from c2c_fast.methods.skill_knn import SkillKNN
    from c2c_fast.metrics.class_stats import class_stats
    from c2c_fast.model import Model, load
    from c2c_fast.recoder import Recoder
    from c2c_fast.studies.breaks import breaks
    from c2c_fast.studies.harmonize import harmonize
    from c2c_fast.studies.inference import correct_df, pool_draws
    from c2c_fast.studies.plot import plot_breaks
    from c2c_fast.studies.weights import cross, prune

__all__ = [
    "KNN",
    "LDA",
    "AlarmError",
    "AlarmWarning",
    "Auto",
    "C2CError",
    "C2CWarning",
    "Centroid",
    "Crosswalk",
    "CrosswalkCheck",
    "Ensemble",
    "FallbackWarning",
    "InputError",
    "LimitError",
    "MethodError",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "NaiveBayes",
    "RandomForest",
    "Recoder",
    "Report",
    "SkillKNN",
    "UnmatchedCodeError",
    "UnmatchedWarning",
    "__version__",
    "breaks",
    "class_stats",
    "correct_df",
    "cross",
    "datasets",
    "harmonize",
    "load",
    "plot_breaks",
    "pool_draws",
    "prediction_error",
    "prune",
    "read_table",
    "schemes",
    "with_skills",
    "write_table",
]

_HOMES = {
    "Crosswalk": "crosswalk",
    "CrosswalkCheck": "crosswalk",
    "schemes": "crosswalk.catalog",
    "read_table": "io.tables",
    "write_table": "io.tables",
    "with_skills": "encoding.skills",
    "Model": "model",
    "load": "model",
    "prediction_error": "any_model",
    "Recoder": "recoder",
    "Auto": "methods.auto",
    "Centroid": "methods.centroid",
    "Ensemble": "methods.ensemble",
    "RandomForest": "methods.forest",
    "KNN": "methods.knn",
    "LDA": "methods.lda",
    "NaiveBayes": "methods.naive_bayes",
    "SkillKNN": "methods.skill_knn",
    "class_stats": "metrics.class_stats",
    "Report": "evaluate.report",
    "breaks": "studies.breaks",
    "plot_breaks": "studies.plot",
    "harmonize": "studies.harmonize",
    "correct_df": "studies.inference",
    "pool_draws": "studies.inference",
    "cross": "studies.weights",
    "prune": "studies.weights",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "sklearn", "spark"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    forks.require_usable_process()
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
