"""`auto`'s evidence from free text: linear scores of a row's TF-IDF vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.encoding.words import MAX_CHARACTERS, Lexicon
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import Pairs, offsets, owners, ranges, ratio
from c2c_fast.kernels.sparse import Tokens, TokenTable, add_entries, sum_runs
from c2c_fast.methods.auto.folds import FoldStatistics
from c2c_fast.methods.auto.profiles import TokenCounts, regress
from c2c_fast.methods.scorer import Batch
from c2c_fast.methods.token_tables import Sparse, as_matrix, as_table, count_tokens, table_by_link

_COST = 15.0
_MOST_PAIRS, _MOST_REGRESSION_TOKENS = 1 << 26, 1 << 24
# Scores that differ by about 1 put every stacking weight on one scale.
_COSINE_UNIT = 10.0
MAX_ENTRIES = 1 << 23
_SHOWN_WORDS = 3


@dataclass(frozen=True, eq=False)
class TextEvidence:
    """A score per token and link, for one column. A row's sum is divided by its TF-IDF length."""

    column: int
    lexicon: Lexicon
    table: TokenTable
    intercept: Array

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows."""
        tokens = rows.texts[self.column]
        chosen = chosen & (tokens.sizes > 0)
        if len(self.table.value):
            self.add_tokens(tokens, batch.by_group(chosen), batch.pairs, out)
        if self.intercept.any():
            np.add(
                out, batch.per_pair(self.intercept), out=out, where=np.repeat(chosen, batch.size)
            )

    def add_tokens(self, tokens: Tokens, order: Array, pairs: Pairs, out: Array) -> None:
        """Add the scores of the tokens alone."""
        add_entries(self.table, order, tokens, pairs, self.lexicon.scale(tokens), out)

    def within(self, chosen: Array) -> "TextEvidence":
        """Silence it on the links outside a mask."""
        table = self.table._replace(value=self.table.value * chosen[self.table.owner])
        return replace(self, table=table, intercept=self.intercept * chosen)

    @classmethod
    def summed(cls, parts: Sequence["TextEvidence"], weights: Sequence[float]) -> "TextEvidence":
        """Add some up into one table, each times its weight. A huge one loses its least entries."""
        used = [(own, factor) for own, factor in zip(parts, weights, strict=True) if factor]
        n_links = len(parts[0].intercept)
        matrix: Sparse = sum(factor * as_matrix(own.table, n_links) for own, factor in used)
        if (n_over := matrix.nnz - MAX_ENTRIES) > 0:
            matrix.data[np.argpartition(np.abs(matrix.data), n_over)[:n_over]] = 0
            matrix.eliminate_zeros()
        intercept = np.sum([factor * own.intercept for own, factor in used], axis=0)
        return replace(parts[0], table=as_table(matrix), intercept=intercept)

    def score_words(self, batch: Batch, text: pl.Series) -> pl.DataFrame:
        """Return each ``word`` of each ``pair``'s row, and what it adds over the row's mean."""
        words = text.cast(pl.String).str.head(MAX_CHARACTERS).str.extract_all(r"[\w+#]+")
        listing = words.to_frame("word").with_row_index("row").explode("word").drop_nulls()
        row, tokens = listing["row"].to_numpy(), self.lexicon.encode(listing["word"])
        pairs = Pairs(batch.first[row], offsets(batch.size[row]))
        scale = self.lexicon.scale(batch.rows.texts[self.column])[row]
        scores, word = np.zeros(pairs.start[-1]), owners(pairs.start)
        add_entries(self.table, np.arange(len(row)), tokens, pairs, scale, scores)
        scores -= (np.bincount(word, scores, len(row)) / batch.size[row])[word]
        pair = ranges(batch.start[row], pairs.start)
        return pl.DataFrame({"pair": pair, "word": listing["word"].gather(word), "score": scores})


def deciding_words(scored: Sequence[pl.DataFrame], n_pairs: int) -> pl.Series:
    """Return the few words that speak most for each pair, from `TextEvidence.score_words`."""
    empty = pl.DataFrame(schema={"pair": pl.UInt32, "word": pl.String, "score": pl.Float64})
    best = (
        pl.concat([empty, *scored])
        .filter(pl.col("score") > 1e-9)
        .sort("score", descending=True, maintain_order=True)
        .group_by("pair")
        .agg(pl.col("word").unique(maintain_order=True).head(_SHOWN_WORDS).str.join(" "))
    )
    return (
        pl.Series("words", [None], pl.String)
        .new_from_index(0, n_pairs)
        .scatter(best["pair"], best["word"])
    )


def cosine_table(counts: TokenTable, lexicon: Lexicon, n_links: int) -> TokenTable:
    """Score the cosine of a row with each link's summed vector."""
    idf = lexicon.idf[owners(counts.entry_start)]
    length = np.sqrt(np.bincount(counts.owner, (counts.value * idf) ** 2, n_links))
    return counts._replace(value=_COSINE_UNIT * ratio(counts.value * idf**2, length[counts.owner]))


@dataclass(frozen=True, eq=False)
class TextLearner:
    """A logistic regression, and three kinds of profile, which serve rare codes better."""

    links: Links
    column: int
    name: str
    lexicon: Lexicon
    # Scores that the training rows have no part in, by what they are.
    references: dict[str, TextEvidence]

    @property
    def names(self) -> tuple[str, ...]:
        own = ("a regression", "the cosine", "tokens seen", "their purity", *self.references)
        every = (f"{each} in {self.name!r}" for each in own)
        return (*every, "a flattening of the prior", "a lift for codes with no rows")

    def sums(self, rows: LabelledRows) -> TokenCounts:
        tokens = rows.texts[self.column]
        return TokenCounts(count_tokens(tokens, len(self.lexicon), rows, self.links.n_classes))

    def fit(self, sums: TokenCounts, statistics: FoldStatistics) -> list[TextEvidence]:
        """Return a base learner for each of the `names`."""
        links, counts = self.links, table_by_link(sums.matrix, self.links)
        idf, in_group = self.lexicon.idf[owners(counts.entry_start)], np.empty(len(counts.value))
        sum_runs(counts, links.group, in_group)
        none = TokenTable(np.zeros_like(counts.entry_start), counts.owner[:0], counts.value[:0])
        zeros = np.zeros(len(links))
        parts = [
            self._regression(counts, idf, statistics),
            (cosine_table(counts, self.lexicon, len(links)), zeros),
            (counts._replace(value=idf), zeros),
            (counts._replace(value=idf * counts.value / (in_group + 1)), zeros),
            *((own.table, own.intercept) for own in self.references.values()),
            (none, -statistics.log_prior),
            (none, ~statistics.is_trained * 1.0),
        ]
        return [TextEvidence(self.column, self.lexicon, *own) for own in parts]

    def _regression(
        self, counts: TokenTable, idf: Array, statistics: FoldStatistics
    ) -> tuple[TokenTable, Array]:
        start = statistics.sample.texts[self.column].start
        n_rows = int(np.searchsorted(start, _MOST_REGRESSION_TOKENS))
        sample = statistics.sample
        sample = sample if n_rows >= len(sample) else sample.take(np.arange(n_rows))
        cases = statistics.as_batch(sample, _MOST_PAIRS)
        tokens = cases.rows.texts[self.column]
        values = self.lexicon.idf, self.lexicon.scale(tokens)
        table, intercept = regress(cases, tokens, values, counts, statistics.log_prior, _COST)
        return table._replace(value=table.value * idf), intercept

    def combine(self, bases: list[TextEvidence], weights: Array) -> TextEvidence:
        """Add the base learners up into one table, each times its stacking weight."""
        return TextEvidence.summed(bases, weights.tolist())
