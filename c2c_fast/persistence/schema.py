"""Format 2: the keys of each part of a model, and how each is written and read.

Tags and keys belong to the format, and never change with the code. A new key that old files can do
without is read as optional. Any other change is a new format, with a migration.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Column, Encoder
from c2c_fast.encoding.tally import ColumnProfile, Scale
from c2c_fast.encoding.words import Lexicon
from c2c_fast.fit.profile import Profile
from c2c_fast.fit.settings import ON_FAIL, UNMATCHED
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels.pairs import owners
from c2c_fast.methods.registry import BASELINES
from c2c_fast.methods.scorer import Scorer
from c2c_fast.persistence.evidence import EvidenceReader, describe_evidence
from c2c_fast.persistence.records import Record, State, keys, require
from c2c_fast.priors.margins import Prior
from c2c_fast.priors.uncertainty import Counts, MassPosterior

FORMAT = 2


def describe_model(model: ModelState) -> State:
    """Return a model as JSON values and arrays."""
    links, scorers, places = model.links, list[State](), dict[Scorer, int]()

    def place(scorer: Scorer) -> int:
        """List a scorer once, after any that it combines."""
        if scorer not in places:
            evidence = scorer.evidence and describe_evidence(scorer.evidence, place)
            priors = {"prior": _prior(scorer.prior), "fallback": _prior(scorer.fallback)}
            places[scorer] = len(scorers)
            scorers.append(priors | keys(scorer, "log_factor") | {"evidence": evidence})
        return places[scorer]

    def codes(side: CodeList) -> State:
        titles = None if side.titles is None else side.titles.to_list()
        return {
            "texts": side.codes.to_list(),
            "titles": titles,
            **keys(side, "missing_codes width"),
        }

    def column(own: Column) -> State:
        words = None if own.lexicon is None else keys(own.lexicon, "keys idf unknown_idf")
        texts = own.vocabulary.texts.to_list()
        return {**keys(own, "name kind dtype"), "texts": texts, "lexicon": words}

    return {
        **keys(model, "source target weight id direction unmatched on_fail fail_warn seed"),
        **keys(model, "default_method recipes notes origin unlisted min_match"),
        "profile": _profile(model.profile),
        "links": {"sources": codes(links.sources), "targets": codes(links.targets)}
        | keys(links, "start code dual_coded"),
        "fields": {
            name: list(map(column, own.columns)) for name, own in model.encoder.fields.items()
        },
        "methods": {name: place(scorer) for name, scorer in model.scorers.items()},
        "scorers": scorers,
    }


def _profile(profile: Profile) -> State:
    def column(own: ColumnProfile) -> State:
        return own._asdict() | {"scale": own.scale and own.scale._asdict()}

    columns = keys(profile, "training apply_to").items()
    return keys(profile, "n_rows usual outcome") | {
        key: list(map(column, own)) for key, own in columns
    }


def _prior(prior: Prior | None) -> State | None:
    if prior is None:
        return None
    noise = None
    if isinstance(own := prior.posterior, MassPosterior):
        counts = keys(own, "by_link by_group by_code").items()
        noise = keys(own, "mass drift doubt clustering")
        noise |= {key: keys(part, "worth noise") for key, part in counts}
    return keys(prior, "probability log_weight coverage") | {"noise": noise}


def build_model(state: State) -> ModelState:
    """Return the model that a description stands for, checking all of it."""
    saved = Record(state)
    links, fields = _read_links(saved.part("links")), saved.part("fields")
    encoder = Encoder.of(
        {name: tuple(map(_read_column, fields.parts(name))) for name in fields.state}
    )
    scorers: list[Scorer] = []
    for own in saved.parts("scorers"):
        prior = _read_prior(own.part("prior"), links)
        reader = EvidenceReader(links, encoder, prior, scorers)
        fallback = _read_prior(own.part("fallback"), links) if own.has("fallback") else None
        log_factor = own.array("log_factor", len(links)) if own.has("log_factor") else None
        scorers.append(Scorer(prior, reader.read(own, "evidence"), fallback, log_factor))
    methods = saved.part("methods")
    model = ModelState(
        source=saved.optional("source", str),
        target=saved.value("target", str),
        weight=saved.optional("weight", str),
        id=saved.optional("id", str),
        direction=saved.value("direction", str),
        unmatched=saved.value("unmatched", str),
        on_fail=saved.value("on_fail", str),
        fail_warn=saved.value("fail_warn", bool),
        seed=saved.value("seed", int),
        default_method=saved.value("default_method", str),
        recipes=saved.value("recipes", dict),
        notes=saved.values("notes", str),
        links=links,
        encoder=encoder,
        scorers={name: scorers[methods.value(name, int)] for name in methods.state},
        origin=saved.optional("origin", str),
        unlisted=saved.optional("unlisted", str) or "unmatched",
    )
    if saved.has("profile"):
        profile = _read_profile(saved.part("profile"), links, encoder)
        model = replace(model, min_match=saved.value("min_match", float), profile=profile)
    require(model.on_fail in ON_FAIL and model.unmatched in UNMATCHED, "an unknown setting")
    require({*BASELINES, model.default_method} <= set(model.scorers), "a method missing")
    return model


def _read_profile(saved: Record, links: Links, encoder: Encoder) -> Profile:
    def column(own: Record) -> ColumnProfile:
        scale = Scale(**own.value("scale", dict)) if own.has("scale") else None
        return ColumnProfile(**{**own.state, "scale": scale})

    training, apply_to = (tuple(map(column, saved.parts(key))) for key in ("training", "apply_to"))
    shape = (links.n_groups, len(encoder["numbers"].columns)) if training else (0, 0)
    usual = saved.array("usual", *shape, 2, dtype=np.float32)
    n_rows, outcome = saved.value("n_rows", int), saved.value("outcome", dict)
    return Profile(training, n_rows, usual, links.sources, apply_to, outcome)


def _read_codes(saved: Record) -> CodeList:
    codes, titles = saved.vocabulary(), saved.optional("titles", list)
    require(titles is None or len(titles) == len(codes), "titles that do not fit their codes")
    return CodeList(
        codes,
        saved.values("missing_codes", str),
        saved.optional("width", int),
        None if titles is None else pl.Series(values=titles, dtype=pl.String),
    )


def _read_links(saved: Record) -> Links:
    sources, targets = (_read_codes(saved.part(side)) for side in ("sources", "targets"))
    code = saved.index("code", None, below=len(targets) + 1)
    start = saved.offsets("start", len(sources) + 1, len(code), least=1)
    table = pl.DataFrame({"group": owners(start).view(np.int32), "code": code})
    return Links.of_table(sources, targets, table, saved.value("dual_coded", bool))


def _read_column(saved: Record) -> Column:
    name, kind, dtype = (saved.value(key, str) for key in ("name", "kind", "dtype"))
    if not saved.has("lexicon"):
        return Column(name, kind, dtype, saved.vocabulary())
    own = saved.part("lexicon")
    hashes = own.array("keys", None, dtype=np.uint64)
    lexicon = Lexicon(hashes, own.array("idf", len(hashes)), own.value("unknown_idf", float))
    return Column(name, kind, dtype, lexicon=lexicon)


def _read_prior(saved: Record, links: Links) -> Prior:
    probability = saved.array("probability", len(links))
    require(np.allclose(links.sum_by_group(probability), 1), "shares that do not sum to 1")
    log_weight, coverage = (
        saved.array(key, size) if saved.has(key) else None
        for key, size in (("log_weight", len(links)), ("coverage", links.n_groups))
    )
    posterior = _read_posterior(saved.part("noise"), links) if saved.has("noise") else None
    return Prior(probability, log_weight, posterior, coverage)


def _read_posterior(saved: Record, links: Links) -> MassPosterior:
    def counts(key: str, size: int) -> Counts:
        return Counts(*(saved.part(key).array(name, size) for name in ("worth", "noise")))

    n_codes = len(links.targets) + 1
    return MassPosterior(
        links,
        saved.array("mass", len(links)),
        counts("by_link", len(links)),
        counts("by_group", links.n_groups),
        counts("by_code", n_codes),
        saved.array("drift", n_codes),
        saved.array("doubt", len(links)),
        saved.value("clustering", float),
    )
