"""The settings that a fit and its model share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from c2c_fast.crosswalk import Crosswalk
from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.fields import FIELDS
from c2c_fast.encoding.frames import as_names
from c2c_fast.encoding.text import as_texts
from c2c_fast.errors import InputError, require_choice, require_integer, require_number
from c2c_fast.methods.base import Method
from c2c_fast.methods.registry import resolve_methods
from c2c_fast.parallel.threads import cached

ON_FAIL = ("freq", "naive", "na", "error")
UNMATCHED = ("keep", "error")


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `Recoder`, checked."""

    source: str | None = "code"
    target: str = "code"
    crosswalk: Crosswalk | None = None
    direction: str = "backward"
    methods: Any = None
    features: Sequence[str] = ()
    skills: str | None = None
    sector: str | None = None
    weight: str | None = None
    id: str | None = None
    missing_codes: Sequence[Any] = ()
    min_support: int = 1
    min_match: float = 0.5
    unmatched: str = "keep"
    on_fail: str = "freq"
    fail_warn: bool = True
    seed: int = 0
    text: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", as_names(self.features, "features"))
        object.__setattr__(self, "text", as_names(self.text, "text"))
        object.__setattr__(self, "missing_codes", as_texts(self.missing_codes))
        for role in ("source", "target", "skills", "sector", "weight", "id"):
            name = getattr(self, role)
            if not isinstance(name, str) and (name is not None or role == "target"):
                raise InputError(f"{role} must be the name of one column, not {name!r}.")
        sides(self.direction)
        require_choice("unmatched", self.unmatched, UNMATCHED)
        require_choice("on_fail", self.on_fail, ON_FAIL)
        require_integer("min_support", self.min_support, 1)
        require_integer("seed", self.seed, 0)
        require_number("min_match", self.min_match, 0, 1, "[]")
        self._require_candidates()
        self._require_evidence()

    @cached
    def named_methods(self) -> dict[str, Method]:
        """The methods that were listed, by name."""
        return resolve_methods(self.methods)

    @cached
    def components(self) -> list[Method]:
        """The methods that do the work: those listed, with each ensemble's members in its place."""
        return [own for method in self.named_methods.values() for own in method.components()]

    def columns_of(self, role: str) -> tuple[str, ...]:
        """Return the columns that an argument names."""
        return as_names(getattr(self, role), role)

    @cached
    def evidence(self) -> dict[str, tuple[str, ...]]:
        """The fields that a method uses, each with the columns that are named for it."""
        used = {name for own in self.components for name in own.fields(self.features)}
        named = {name: self.columns_of(own.role) for name, own in FIELDS.items() if name in used}
        return {name: columns for name, columns in named.items() if columns}

    def _require_candidates(self) -> None:
        if self.crosswalk is not None and not isinstance(self.crosswalk, Crosswalk):
            raise InputError(
                f"crosswalk must be a Crosswalk, not {type(self.crosswalk).__name__}. "
                "Wrap a table in c2c.Crosswalk(table), or read a file with c2c.Crosswalk.read."
            )
        if self.crosswalk is not None and self.source is None:
            raise InputError("A crosswalk needs `source`, the column with the rows' own codes.")
        if self.crosswalk is None and self.source == self.target:
            raise InputError(
                f"source and target are both {self.target!r} and there is no crosswalk, so a code "
                "has no candidates. Pass a `crosswalk`; or name two columns of dual-coded rows; "
                "or pass source=None for plain classification."
            )

    def _require_evidence(self) -> None:
        if self.target in (*self.features, *self.columns_of("text"), self.sector):
            raise InputError(
                f"Column {self.target!r} is the target, so as evidence it would give the answer "
                "away. Remove it from `features`, `text` and `sector`."
            )
        for method in self.components:
            if method.needs and not any(getattr(self, kind) for kind in method.needs):
                wanted = " or ".join(f"`{kind}`" for kind in method.needs)
                raise InputError(
                    f"The method {method.name!r} needs {wanted}. Name the columns, or pass "
                    "methods=[] for the baselines alone."
                )
