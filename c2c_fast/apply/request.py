"""Which result is wanted. Python, the command line, Spark and `harmonize` all ask in this way."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from c2c_fast.apply.design import SurveyDesign
from c2c_fast.apply.estimate import Estimate
from c2c_fast.apply.pruning import Pruning
from c2c_fast.apply.steps import Draw, Expand, Explain, Impute, Predict, Rank, Step
from c2c_fast.apply.totals import Totals
from c2c_fast.encoding.frames import as_names
from c2c_fast.errors import InputError, require_choice, require_integer, require_number
from c2c_fast.fit.relabel import at_level
from c2c_fast.fit.state import ModelState
from c2c_fast.methods.registry import main_method

Names = str | Sequence[str] | None

_SURVEY = ("census", "replicates", "replicate_scale", "strata", "cluster", "confidence")
# Each result, and the options that go with it alone.
RESULTS = {
    "expand": ("prune",),
    "predict": ("top",),
    "draw": ("imputations",),
    "totals": ("by", "values", "level"),
    "estimate": ("by", "values", "level", *_SURVEY),
    "explain": (),
}


@dataclass(frozen=True)
class Request:
    """A result and its options, as the verbs of `Model` describe them."""

    how: str = "expand"
    method: str | None = None
    seed: int = 0
    prune: str | None = None
    threshold: float = 0.5
    imputations: int | None = None
    top: int = 1
    by: Names = ()
    values: Names = ()
    level: int | None = None
    census: bool = False
    replicates: Names = ()
    replicate_scale: float | None = None
    strata: Names = ()
    cluster: Names = ()
    confidence: float = 0.95

    def __post_init__(self) -> None:
        require_choice("how", self.how, RESULTS)
        for own in fields(self):
            if own.default == ():
                object.__setattr__(self, own.name, self.columns(own.name))
            fitting = [how for how, options in RESULTS.items() if own.name in options]
            if fitting and self.how not in fitting and getattr(self, own.name) != own.default:
                raise InputError(
                    f"`{own.name}` goes with the result {' or '.join(fitting)}, not {self.how}."
                )
        require_integer("seed", self.seed, 0)
        require_number("confidence", self.confidence, 0, 1, "()")
        for name in ("imputations", "level", "top"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 1)
        self.pruning()
        self.design()

    def columns(self, option: str) -> tuple[str, ...]:
        """Return the columns that an option names."""
        return as_names(getattr(self, option), option)

    def pruning(self) -> Pruning | None:
        return None if self.prune is None else Pruning(self.prune, self.threshold)

    def design(self) -> SurveyDesign:
        replicates, strata, cluster = map(self.columns, ("replicates", "strata", "cluster"))
        return SurveyDesign(bool(self.census), replicates, self.replicate_scale, strata, cluster)

    def step(self, model: ModelState) -> Step:
        """Return the step that gives the result."""
        name, by, values = model.method(self.method), self.columns("by"), self.columns("values")
        model = at_level(model, self.level)
        match self.how:
            case "expand":
                judge = self.method or (main_method(model.scorers) if self.prune else name)
                return Expand(model, judge, self.pruning())
            case "predict" if self.top > 1:
                return Rank(model, name, self.top)
            case "draw" if self.imputations:
                return Impute(model, name, self.seed, self.imputations)
            case "draw":
                return Draw(model, name, self.seed)
            case "totals":
                return Totals(model, name, by, values)
            case "estimate":
                return Estimate(model, name, by, values, self.design(), self.confidence)
        return Predict(model, name) if self.how == "predict" else Explain(model, name)
