"""Nearest neighbours by the Jaccard similarity of skills, over an inverted index."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.errors import require_integer, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import normalise, owners
from c2c_fast.kernels.sparse import vote_by_jaccard
from c2c_fast.methods.base import Batch, Method, Scorer, Scores
from c2c_fast.methods.groupwise import CandidateSets, check_sets
from c2c_fast.methods.token_tables import TokenIndex, TokenTable, as_sparse
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require, require_array, require_index, require_offsets


@dataclass(frozen=True)
class SkillKNN(Method):
    """The `k` training rows of the group with the most similar skills vote with their similarity.

    A neighbour in the row's own sector counts `sector_boost` times. Rows that tie for the last
    places share them. The model stores its training rows.
    """

    name = "skill_knn"
    reads = ("skills", "sector")
    needs = ("skills",)
    needs_rows = True
    k: int = 7
    sector_boost: float = 5

    def __post_init__(self) -> None:
        require_integer("k", self.k, 1)
        require_number("sector_boost", self.sector_boost, ends="()")

    def fit(self, training: Training) -> Scorer:
        sets, encoder = training.once(CandidateSets.of), training.encoder
        members = training.rows.take(sets.member_row)
        index = TokenTable.of(as_sparse(members.skills, len(encoder.skill_names)))
        no_sector = encoder.sector_names.texts.index_of("")
        return SkillKNNScorer(
            training.freq,
            sets.fitted,
            int(self.k),
            float(self.sector_boost),
            TokenIndex(index.entry_start, index.owner),
            sets.member_start,
            members.n_skills,
            np.where(members.sector == no_sector, -1, members.sector),
            sets.member_slot,
            members.weight,
        )


@dataclass(frozen=True, eq=False)
class SkillKNNScorer(Scorer):
    """A fitted `SkillKNN`. Its members are the training rows of each set of candidates."""

    complexity: ClassVar[int] = 4
    freq: Array
    fitted: Array
    k: int
    sector_boost: float
    index: TokenIndex
    member_start: Array
    member_size: Array
    member_sector: Array
    member_slot: Array
    member_weight: Array

    @property
    def reads(self) -> tuple[str, ...]:
        return SkillKNN.reads

    def score(self, batch: Batch) -> Scores:
        rows = batch.rows
        fitted = self.fitted[batch.group]
        votes = np.zeros(batch.start[-1])
        vote_by_jaccard(
            batch.by_group(fitted >= 0), rows.skills.start, rows.skills.ids, rows.n_skills,
            rows.sector, self.member_start[fitted], self.member_start[fitted + 1], batch.start,
            self.index.entry_start, self.index.owner, self.member_size, self.member_sector,
            self.member_slot, self.member_weight, self.k, self.sector_boost, votes,
        )  # fmt: skip
        informed = np.add.reduceat(votes, batch.start[:-1]) > 0
        normalise(votes, batch.start)
        return Scores(
            np.where(np.repeat(informed, batch.size), votes, batch.per_pair(self.freq)), informed
        )

    def check(self, links: Links, encoder: Encoder) -> None:
        sizes = check_sets(links, self.freq, self.fitted)
        n_members = len(self.member_size)
        require(self.k > 0, "no neighbours")
        self.index.check(len(encoder.skill_names), n_members)
        require_offsets(self.member_start, len(sizes), n_members)
        require_index(self.member_size, np.int32, n_members, below=len(encoder.skill_names) + 1)
        n_sectors = len(encoder.sector_names)
        require_index(self.member_sector, np.int32, n_members, below=n_sectors, least=-1)
        require_index(self.member_slot, np.int32, n_members, below=sizes[owners(self.member_start)])
        require_array(self.member_weight, np.float64, n_members)
