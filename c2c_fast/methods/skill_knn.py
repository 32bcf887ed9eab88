"""Nearest neighbours by the Jaccard similarity of skills, over an inverted index."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.encoding.fields import TOKENS
from c2c_fast.encoding.rows import Rows
from c2c_fast.errors import require_integer, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.jaccard import Postings, Search, SkillQueries, vote_by_jaccard
from c2c_fast.kernels.pairs import normalise
from c2c_fast.kernels.sparse import TokenTable
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.groupwise import MAX_COMPARED, CandidateSets, Votes
from c2c_fast.methods.scorer import Batch, Prediction, Scorer
from c2c_fast.methods.token_tables import as_matrix, as_sparse, as_table
from c2c_fast.parallel.threads import cached


@dataclass(frozen=True)
class SkillKNN(Method):
    """The `k` training rows of the group with the most similar skills vote with their similarity.

    Rows that tie for the last places share them. The model stores its training rows.

    Parameters
    ----------
    k
        The number of neighbours.
    sector_boost
        A neighbour in the row's own sector counts this many times.
    max_compared
        About the most training rows that a row is compared with. They are mainly those that
        share its rarest skills. With ``math.inf`` it is always exact.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["cook", "coder"], "skills": [["soup", "cake"], ["sql"]]}
    >>> method = c2c.SkillKNN(k=1)
    >>> model = c2c.Recoder(None, skills="skills", methods=method).fit(train)
    >>> model.predict({"skills": [["cake"]]})["g_new_c2c"].item()
    'cook'
    """

    name = "skill_knn"
    reads = (*TOKENS, "sector")
    needs = TOKENS
    needs_rows = True
    k: int = 7
    sector_boost: float = 5
    max_compared: float = MAX_COMPARED

    def __post_init__(self) -> None:
        require_integer("k", self.k, 1)
        require_number("sector_boost", self.sector_boost, ends="()")
        require_number("max_compared", self.max_compared, 1, ends="[]")

    def fit(self, training: Training) -> Scorer:
        sets, encoder = training.once(CandidateSets.of), training.encoder
        members = training.rows.take(sets.member_row)
        index = as_table(as_sparse(members.tokens, encoder.n_tokens(*TOKENS)))
        sector = members.sector
        for column in encoder["sector"].columns:  # Rows with no sector do not share one.
            sector = np.where(sector == column.vocabulary.texts.index_of(""), -1, sector)
        postings = Postings(
            sets.member_start,
            index.entry_start,
            index.owner,
            members.tokens.sizes.astype(np.int32),
            sector,
            sets.member_slot,
            members.weight,
        )
        limit = sets.search_limit(training, self.name, self.max_compared, self.k)
        settings = int(self.k), float(self.sector_boost), limit
        return training.scorer(
            SkillNeighbours(sets.model_of, training.class_prior, *settings, postings)
        )


@dataclass(frozen=True, eq=False)
class SkillNeighbours(Votes):
    """The training rows of each set of candidates."""

    complexity: ClassVar[int] = 4
    k: int
    sector_boost: float
    max_compared: int
    postings: Postings

    @cached
    def _search(self) -> Search:
        own = self.postings
        table = TokenTable(own.entry_start, own.owner, np.ones(len(own.owner), np.int8))
        by_row = as_matrix(table, len(own.weight)).tocsr()
        rows = by_row.indptr.astype(np.int64), by_row.indices.astype(np.int32, copy=False)
        return Search(self.k, self.sector_boost, self.max_compared, *rows)

    @property
    def reads(self) -> tuple[str, ...]:
        return SkillKNN.reads

    def is_in(self, rows: Rows) -> Array:
        return rows.tokens.sizes > 0

    def cast(self, batch: Batch, chosen: Array) -> Prediction:
        rows, model, votes = batch.rows, self.model_of[batch.group], np.zeros(batch.start[-1])
        queries = SkillQueries(batch.by_group(chosen), rows.tokens, rows.sector, model, batch.start)
        vote_by_jaccard(queries, self.postings, self._search, votes)
        informed = np.add.reduceat(votes, batch.start[:-1]) > 0
        normalise(votes, batch.start)
        return Prediction(votes, informed)
