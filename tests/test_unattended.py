"""A machine that is short of something gives a result or a quick error, and no abort or hang."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import c2c_fast as c2c
from c2c_fast.parallel import memory

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and forks")
GIB = 1 << 30


def python(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/", {"memory.max": 8 * GIB}),
        ("0::/job/step", {"job/memory.max": 8 * GIB, "job/step/memory.max": "max"}),
        ("3:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 8 * GIB}),
    ],
)
def test_control_groups_count(tmp_path, monkeypatch, own, limits):
    for name, text in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert list(memory._group_limits()) == [8 * GIB]
    assert memory.available_bytes() < 8 * GIB


@pytest.mark.parametrize("job", [{"MEM_PER_NODE": 64}, {"MEM_PER_CPU": 32, "CPUS_ON_NODE": 2}])
def test_slurms_limit_counts(monkeypatch, job):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert memory.available_bytes() < 64 << 20


@linux_only
def test_ulimit_counts():
    code = """
import resource, psutil, c2c_fast as c2c
model = c2c.Recoder(None, methods=[]).fit({"code": range(1000)})
model.expand({"id": [1]})
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 30),) * 2)
try:
    model.expand({"id": range(50_000)})
except c2c.LimitError:
    print("refused")
"""
    assert python(code) == "refused"


def test_auto_counts_the_memory_of_its_folds(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 360 << 20)
    codes = np.arange(2000)
    crosswalk = c2c.Crosswalk({"old": codes // 4, "new": codes})
    train = pl.DataFrame(np.random.default_rng(0).normal(size=(2000, 90))).with_columns(code=codes)
    with pytest.raises(c2c.LimitError, match="90 feature columns"):
        c2c.Recoder(crosswalk=crosswalk, features=train.columns[:-1]).fit(train)


def test_a_million_folds_are_refused(small):
    with pytest.raises(c2c.LimitError):
        c2c.Recoder(crosswalk=small).evaluate({"code": list("xyz")}, folds=10**6)


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_kernel_cache_is_made_again(tmp_path, damaged):
    code = """
import numpy
from c2c_fast.kernels.hashing import uniform
print(uniform(numpy.arange(2, dtype="u8"), 0, "test"))
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = python(code, env=env)
    files = list(tmp_path.rglob(damaged))
    for file in files:
        file.write_bytes(b"")
    assert python(code, env=env) == first
    assert files
    assert all(file.stat().st_size for file in files)


@linux_only
@pytest.mark.parametrize(("before", "said"), [("job()", "spawn"), ("pass", "coded")])
def test_a_forked_child_works_or_names_the_remedy(small_model, tmp_path, before, said):
    small_model.save(tmp_path / "m.c2c")
    code = f"""
import os, signal, c2c_fast as c2c
job = lambda: c2c.load("m.c2c").predict({{"code": ["A"]}})
{before}
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    try:
        print("coded", job().height)
    except c2c.C2CError as error:
        print(error)
"""
    assert said in python(code, cwd=tmp_path)


@linux_only
@pytest.mark.parametrize(
    ("shell", "status"), [("{} >&-", 0), ("{} <&- 2>&-", 0), ("ulimit -f 100; {}", 4)]
)
def test_closed_streams_and_a_full_disk(small_model, tmp_path, monkeypatch, shell, status):
    monkeypatch.chdir(tmp_path)
    small_model.save("m.c2c")
    Path("r.csv").write_bytes(("code,town\n" + "A,Zürich\n" * 20_000).encode("cp1252"))
    line = f"'{sys.executable}' -m c2c_fast apply m.c2c r.csv --encoding cp1252 -o out.parquet"
    done = subprocess.run(shell.format(line), shell=True, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "TMPDIR" in done.stderr if status else pl.read_parquet("out.parquet").height == 40_000
