"""Start Spark with every listener on loopback, for the benchmark and the tests."""

import os
import sys

from pyspark.sql import SparkSession

_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.master.rest.enabled": "false",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
}


def start_spark(master, settings, connect=False):
    """With `connect`, the session is a client of a Spark Connect server that starts here."""
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    builder = SparkSession.builder.config(map=_SETTINGS | settings)
    return (builder.remote(master) if connect else builder.master(master)).getOrCreate()
