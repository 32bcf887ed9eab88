"""Format 2, continued: each kind of evidence, under its tag."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import TOKENS, Encoder
from c2c_fast.errors import ModelFileError
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import Densities, Discriminant
from c2c_fast.kernels.jaccard import Postings
from c2c_fast.kernels.pairs import owners
from c2c_fast.kernels.sparse import Profiles, TokenTable, TokenTerm
from c2c_fast.kernels.trees import Nodes, Points
from c2c_fast.methods.auto.classifiers import ClassifierEvidence
from c2c_fast.methods.auto.evidence import StackedEvidence
from c2c_fast.methods.auto.noise import EvidenceNoise
from c2c_fast.methods.auto.numbers import RankScale
from c2c_fast.methods.auto.profiles import TokenEvidence, Tokeniser
from c2c_fast.methods.auto.text import TextEvidence
from c2c_fast.methods.auto.transfer import Adaptation
from c2c_fast.methods.centroid import DISTANCES, CentroidEvidence
from c2c_fast.methods.design import Design
from c2c_fast.methods.ensemble import HOW, Combination
from c2c_fast.methods.forest import Forests
from c2c_fast.methods.groupwise import UNLIMITED
from c2c_fast.methods.knn import Neighbours
from c2c_fast.methods.lda import LDAEvidence
from c2c_fast.methods.naive_bayes import NaiveBayesEvidence
from c2c_fast.methods.scorer import Scorer
from c2c_fast.methods.skill_knn import SkillNeighbours
from c2c_fast.persistence.records import Record, State, keys, require
from c2c_fast.priors.margins import Prior


def describe_evidence(own: object, place: Callable[[Scorer], int]) -> State:
    """Return evidence as JSON values and arrays. `place` lists a scorer that it refers to."""
    match own:
        case LDAEvidence():
            line = keys(own.discriminant, "centre precision slope intercept")
            return {"tag": "discriminant", **_designed(own), **line}
        case NaiveBayesEvidence():
            densities = keys(own.densities, "mean sharpness height")
            return {
                "tag": "naive_bayes",
                **keys(own, "model_of"),
                **densities,
                "levels": _term(own.levels),
            }
        case CentroidEvidence():
            profiles = _table(own.profiles.counts) | keys(own.profiles, "blend emphasis")
            rule = keys(own, "model_of distance vocabulary_sum")
            return {"tag": "centroid", **rule, **profiles, "sector": _term(own.sector)}
        case Neighbours():
            points = keys(own.points, "values copies slot weight")
            return {
                "tag": "neighbours",
                **_designed(own),
                **keys(own, "scaling k point_start max_compared"),
                **points,
            }
        case Forests():
            nodes = keys(own.nodes, "column threshold right vote_start vote_slot vote_share")
            return {
                "tag": "forests",
                **_designed(own),
                **keys(own, "frame roots node_start"),
                **nodes,
            }
        case SkillNeighbours():
            rows = keys(own.postings, "start entry_start owner n_skills sector slot weight")
            return {
                "tag": "skill_neighbours",
                **keys(own, "model_of k sector_boost max_compared"),
                **rows,
            }
        case Combination():
            return {
                "tag": "ensemble",
                **keys(own, "how weights"),
                "members": [*map(place, own.members)],
            }
        case TokenEvidence():
            tokens = keys(own.tokeniser, "of_skills band_edges")
            return {
                "tag": "tokens",
                **tokens,
                **keys(own, "intercept power"),
                "term": _term(own.term),
            }
        case StackedEvidence():
            parts = keys(own, "numbers levels skills").items()
            learners = {key: part and describe_evidence(part, place) for key, part in parts}
            return {
                "tag": "stacked",
                **keys(own.scale, "knots scores"),
                **keys(own, "widest_gap"),
                **learners,
                "classifiers": [
                    keys(each, "weight floor") | {"scorer": place(each.scorer)}
                    for each in own.classifiers
                ],
                "adaptation": own.adaptation
                and keys(own.adaptation, "numbers knots values muted_levels mutes_sector"),
                "texts": [
                    keys(each, "column intercept") | _table(each.table) for each in own.texts
                ],
                "noise": own.noise
                and keys(own.noise, "variance spread means whitening")
                | keys(own.noise.design, "most_levels"),
            }
    raise ModelFileError(
        "This model holds a scikit-learn estimator or another method of your own, which only "
        "pickle can store, and model files hold no pickle because loading one runs code. "
        "Use pickle.dump(model, file), or fit the model with built-in methods."
    )


def _designed(own: LDAEvidence | Neighbours | Forests) -> State:
    return keys(own, "model_of") | keys(own.design, "most_levels")


def _limit(saved: Record) -> int:
    limit = saved.value("max_compared", int) if saved.has("max_compared") else UNLIMITED
    require(0 < limit <= UNLIMITED, "a search of no rows")
    return limit


def _table(table: TokenTable) -> State:
    return keys(table, "entry_start owner value")


def _term(term: TokenTerm | None) -> State | None:
    return None if term is None else _table(term.table) | keys(term, "column base")


@dataclass(frozen=True)
class EvidenceReader:
    """Reads the evidence that sits on a `prior`. There is a method `_read_<tag>` for each tag."""

    links: Links
    encoder: Encoder
    prior: Prior
    earlier: Sequence[Scorer]

    def read(self, parent: Record, key: str, *tags: str) -> Any:
        """Return the evidence under a key, or None. It must have one of the `tags`, if any."""
        if not parent.has(key):
            return None
        tag = parent.part(key).value("tag", str)
        require(tag in tags or (not tags and tag != "tokens"), "evidence in the wrong place")
        return getattr(self, f"_read_{tag}")(parent.part(key))

    def _models(self, saved: Record) -> tuple[Array, Array]:
        """Return each group's model, and each model's number of candidates."""
        links = self.links
        model_of = saved.index("model_of", links.n_groups, below=links.n_groups, least=-1)
        own, own_size = model_of[model_of >= 0], links.size[model_of >= 0]
        sizes = np.zeros(model_of.max() + 1, np.int64)
        sizes[own] = own_size
        require((sizes[own] == own_size).all(), "unequal groups that share a model")
        return model_of, sizes

    def _design(self, saved: Record) -> Design:
        require(saved.value("most_levels", int) > 0, "a design with no levels")
        return Design.of(self.encoder, saved.value("most_levels", int))

    def _entries(self, saved: Record, n_tokens: int, n_owners: int) -> tuple[Array, Array]:
        owner = saved.index("owner", None, below=n_owners)
        start = saved.offsets("entry_start", n_tokens, len(owner))
        require(
            np.isin(np.flatnonzero(np.diff(owner) <= 0) + 1, start).all(), "entries out of order"
        )
        return start, owner

    def _table(self, saved: Record, n_tokens: int) -> TokenTable:
        start, owner = self._entries(saved, n_tokens, len(self.links))
        return TokenTable(start, owner, saved.array("value", len(owner)))

    def _term(self, saved: Record, n_tokens: int) -> TokenTerm:
        base = saved.array("base", None, len(self.links))
        return TokenTerm(
            self._table(saved, n_tokens), saved.index("column", n_tokens, below=len(base)), base
        )

    def _read_discriminant(self, saved: Record) -> LDAEvidence:
        (model_of, sizes), design = self._models(saved), self._design(saved)
        discriminant = Discriminant(
            saved.array("centre", len(sizes), design.width),
            saved.array("precision", len(sizes), design.width, design.width),
            saved.array("slope", design.width, len(self.links)),
            saved.array("intercept", len(self.links)),
        )
        return LDAEvidence(model_of, design, discriminant)

    def _read_naive_bayes(self, saved: Record) -> NaiveBayesEvidence:
        shape, n_levels = (
            (len(self.encoder["numbers"].columns), len(self.links)),
            self.encoder["levels"].sizes,
        )
        densities = Densities(
            *(saved.array(key, *shape) for key in ("mean", "sharpness", "height"))
        )
        levels = self._term(saved.part("levels"), sum(n_levels)) if saved.has("levels") else None
        return NaiveBayesEvidence(self._models(saved)[0], densities, n_levels, levels)

    def _read_centroid(self, saved: Record) -> CentroidEvidence:
        n_skills, n_sectors = self.encoder.n_tokens(*TOKENS), self.encoder.n_tokens("sector")
        require((distance := saved.value("distance", str)) in DISTANCES, "an unknown rule")
        blend, emphasis = (
            saved.array("blend", 3, len(self.links)),
            saved.array("emphasis", n_skills),
        )
        return CentroidEvidence(
            self._models(saved)[0],
            distance,
            Profiles(self._table(saved, n_skills), blend, emphasis),
            saved.array("vocabulary_sum", len(self.links)),
            self._term(saved.part("sector"), n_sectors) if saved.has("sector") else None,
        )

    def _read_neighbours(self, saved: Record) -> Neighbours:
        (model_of, sizes), design = self._models(saved), self._design(saved)
        copies = saved.index("copies", None, below=2**30, least=1, dtype=np.int64)
        start = saved.offsets("point_start", len(sizes), len(copies), least=1)
        points = Points(
            saved.array("values", design.width, len(copies)),
            copies,
            saved.index("slot", len(copies), below=sizes[owners(start)]),
            saved.array("weight", len(copies)),
        )
        scaling = saved.array("scaling", len(sizes), 2, design.width)
        k = saved.index("k", len(sizes), below=int(copies.sum()) + 1, least=1, dtype=np.int64)
        return Neighbours(model_of, self.prior, design, scaling, k, start, points, _limit(saved))

    def _read_forests(self, saved: Record) -> Forests:
        (model_of, sizes), design = self._models(saved), self._design(saved)
        column = saved.index("column", None, below=design.width, least=-1)
        start = saved.offsets("node_start", len(sizes), len(column), least=1)
        n_own, own = np.diff(start), owners(start)
        right = saved.index("right", len(column), below=n_own[own], least=-1)
        leads_on = right > np.arange(len(column)) - start[own]
        require((leads_on | (column < 0)).all(), "a tree with a loop")
        share = saved.array("vote_share", None, dtype=np.float32)
        vote_start = saved.offsets("vote_start", len(column), len(share))
        slot = saved.index("vote_slot", len(share), below=sizes[own][owners(vote_start)])
        nodes = Nodes(column, saved.array("threshold", len(column)), right, vote_start, slot, share)
        frame = saved.array("frame", len(sizes), 2, design.width)
        roots = saved.index("roots", len(sizes), None, below=n_own[:, None])
        return Forests(model_of, self.prior, design, frame, roots, start, nodes)

    def _read_skill_neighbours(self, saved: Record) -> SkillNeighbours:
        (model_of, sizes), weight = self._models(saved), saved.array("weight", None)
        n_skills, n_sectors = self.encoder.n_tokens(*TOKENS), self.encoder.n_tokens("sector")
        start = saved.offsets("start", len(sizes), len(weight))
        postings = Postings(
            start,
            *self._entries(saved, n_skills, len(weight)),
            saved.index("n_skills", len(weight), below=n_skills + 1),
            saved.index("sector", len(weight), below=n_sectors, least=-1),
            saved.index("slot", len(weight), below=sizes[owners(start)]),
            weight,
        )
        require((k := saved.value("k", int)) > 0, "no neighbours")
        return SkillNeighbours(
            model_of, self.prior, k, saved.value("sector_boost", float), _limit(saved), postings
        )

    def _read_ensemble(self, saved: Record) -> Combination:
        members = tuple(self.earlier[place] for place in saved.values("members", int))
        how, weights = saved.value("how", str), saved.values("weights", float)
        require(how in HOW and 0 < len(members) == len(weights), "an incomplete ensemble")
        return Combination(members, how, weights)

    def _read_tokens(self, saved: Record) -> TokenEvidence:
        edges = saved.values("band_edges", float)
        require(len(edges) < 127, "too many bands")
        tokeniser = Tokeniser.of(self.encoder, saved.value("of_skills", bool), edges)
        term, intercept = (
            self._term(saved.part("term"), sum(tokeniser.sizes)),
            saved.array("intercept", len(self.links)),
        )
        return TokenEvidence(tokeniser, term, intercept, saved.value("power", float))

    def _knots(self, saved: Record, n_columns: int, values: str) -> tuple[Array, Array]:
        knots = saved.array("knots", n_columns, None)
        require(
            knots.shape[1] > 1 and (knots.shape[1] - 1).bit_count() == 1, "an odd number of knots"
        )
        return knots, saved.array(values, *knots.shape)

    def _adaptation(self, saved: Record) -> Adaptation:
        numbers = saved.index("numbers", None, below=len(self.encoder["numbers"].columns))
        levels = saved.index("muted_levels", None, below=len(self.encoder["levels"].columns))
        knots, values = self._knots(saved, len(numbers), "values")
        return Adaptation(numbers, knots, values, levels, saved.value("mutes_sector", bool))

    def _noise(self, saved: Record) -> EvidenceNoise:
        design, n_classes = self._design(saved), self.links.n_classes
        return EvidenceNoise(
            saved.array("variance", len(self.links)),
            design,
            saved.array("spread", n_classes),
            saved.array("means", n_classes, design.width),
            saved.array("whitening", design.width, design.width),
        )

    def _text(self, saved: Record) -> TextEvidence:
        lexicon = self.encoder.lexicons[column := saved.value("column", int)]
        table = self._table(saved, len(lexicon))
        return TextEvidence(column, lexicon, table, saved.array("intercept", len(self.links)))

    def _read_stacked(self, saved: Record) -> StackedEvidence:
        classifiers = tuple(
            ClassifierEvidence(
                self.earlier[own.value("scorer", int)],
                own.value("weight", float),
                own.value("floor", float),
            )
            for own in (saved.parts("classifiers") if saved.has("classifiers") else ())
        )
        return StackedEvidence(
            RankScale(*self._knots(saved, len(self.encoder["numbers"].columns), "scores")),
            self.read(saved, "numbers", "discriminant"),
            self.read(saved, "levels", "tokens"),
            self.read(saved, "skills", "tokens"),
            classifiers,
            self._adaptation(saved.part("adaptation")) if saved.has("adaptation") else None,
            saved.value("widest_gap", float),
            self._noise(saved.part("noise")) if saved.has("noise") else None,
            tuple(map(self._text, saved.parts("texts") if saved.has("texts") else ())),
        )
