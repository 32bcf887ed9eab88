"""Expand with `lda` on Spark, beside scikit-learn in `applyInPandas` and an identity job."""

import tempfile

import numpy as np
from numpy.testing import assert_allclose
from pyspark.sql import functions

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, Timing, best_of
from benches.local_spark import start_spark
from benches.simulate import survey
from c2c_fast import spark as c2c_spark

N_ROWS = 2_000_000
SETTINGS = {"spark.driver.memory": "4g", "spark.sql.shuffle.partitions": "4"}


def by_sklearn(spark, data, df, schema):
    """A fitted model per group, broadcast; fitting is not timed, on either side."""
    features, models = data.features, {}
    for (group,), links in data.links.group_by("old"):
        rows = data.new.join(links, left_on="code", right_on="new")
        models[group] = peers.cat2cat_estimator("lda").fit(
            rows.select(features).to_numpy(), rows["code"]
        )
    shared = spark.sparkContext.broadcast(models)

    def expand(rows):
        model = shared.value[rows["code"].iloc[0]]
        k, shares = len(model.classes_), model.predict_proba(rows[features].to_numpy())
        return rows.iloc[np.repeat(np.arange(len(rows)), k)].assign(
            g_new_c2c=np.tile(model.classes_, len(rows)),
            rep_c2c=k,
            wei_naive_c2c=1 / k,
            wei_freq_c2c=np.tile(model.priors_, len(rows)),
            wei_lda_c2c=shares.ravel(),
        )

    indexed = df.withColumn("index_c2c", functions.monotonically_increasing_id())
    return indexed.groupBy("code").applyInPandas(expand, schema)


def by_identity(df, result):
    """Take the same input, and hand back a ready block of output rows for each batch."""
    sample = result.limit(130_000).toArrow().combine_chunks().to_batches()[0]
    k = result.count() / N_ROWS

    def repeat(batches):
        for batch in batches:
            yield sample.slice(0, round(batch.num_rows * k))

    return df.mapInArrow(repeat, result.schema)


def timed(make):
    return Timing(
        best_of(lambda: make().write.format("noop").mode("overwrite").save(), 4, 60), 0, None
    )


def main():
    spark, data = start_spark("local[2]", SETTINGS), survey(N_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        data.old.write_parquet(f"{folder}/old.parquet", row_group_size=100_000)
        df = spark.read.parquet(f"{folder}/old.parquet").repartition(2).cache()
        model = c2c.Recoder(
            crosswalk=c2c.Crosswalk(data.links), methods="lda", features=data.features
        ).fit(data.new)
        ours = c2c_spark.apply(model, df)
        theirs = by_sklearn(spark, data, df, ours.schema)
        squares = functions.sum(functions.col("wei_lda_c2c") ** 2)
        assert_allclose(*(each.agg(squares).first()[0] for each in (ours, theirs)), rtol=1e-6)
        table, job = Table(), f"Spark, expand {N_ROWS:,}, lda"
        timing = timed(lambda: c2c_spark.apply(model, df))  # with its check of the rows
        table.faster(job, timing, "scikit-learn in applyInPandas", timed(lambda: theirs), 5)
        identity = by_identity(df, ours)
        table.within(job, timing, "an identity mapInArrow", timed(lambda: identity), 1.5)
        predicting = timed(lambda: c2c_spark.apply(model, df, "predict"))
        rates = [f"{N_ROWS / 2 / each.seconds:,.0f}" for each in (timing, predicting)]
        print("\nInput rows per core and second: expand {}, predict {}.".format(*rates))


if __name__ == "__main__":
    main()
