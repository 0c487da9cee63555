import json
import os
import sys
from pathlib import Path

import pytest

from hpcnn.study.points import Point, Study, train_config
from tests.support import python, refusal, save_blobs, succeed

AWKWARD = """it's "a" $(b) %j; c"""


def scaling(*options, flags, **settings):
    return python(
        "-m",
        "hpcnn.scaling",
        "run",
        "--repeats",
        1,
        "--out",
        AWKWARD,
        *options,
        "--",
        *flags,
        **settings,
    )


def rows():
    return json.loads(Path(AWKWARD, "report.json").read_text())["rows"]


def test_a_study_here_runs_only_what_is_missing_and_shows_failures():
    flags = ["--data", save_blobs(f"{AWKWARD}.npz"), "--steps", 3, "--servers", 2]
    here = ["--launcher", "mpiexec", "--strategies", "server"]
    result = scaling(*here, "--ranks", "1,2", flags=flags)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "hpcnn: 1 of 2 runs failed")
    alone, failed = rows()
    assert (alone["status"], alone["speedup"]) == ("ok", 1)
    assert failed["seconds"] is None and "needs at least 3 ranks" in failed["status"]
    result = scaling(*here, "--ranks", 3, flags=flags)
    assert [line for line in result.stdout.splitlines() if "running" in line] == [
        "running server-p2-1",
        "running server-p3-1",
    ]
    crowded = len(os.sched_getaffinity(0)) < 3
    assert (rows()[2]["oversubscribed"], rows()[2]["speedup"] is None) == (crowded, crowded)
    assert "other settings" in scaling(*here, "--ranks", 1, flags=["--steps", 4]).stderr


@pytest.fixture
def slurm():
    """Programs that note their arguments. Only sbatch does more: it runs its script at once."""
    note = f"""#!{sys.executable}
import json, pathlib, subprocess, sys
name = pathlib.Path(sys.argv[0]).name
print(json.dumps([name, *sys.argv[1:]]), file=open({str(Path("calls").absolute())!r}, "a"))
if name == "sbatch":
    subprocess.run(["bash"], cwd="/", stdout=subprocess.DEVNULL)
    print("77;cluster")
"""
    Path("bin").mkdir()
    for name in ("sbatch", "srun", "scontrol", "squeue", "module"):
        Path("bin", name).write_text(note)
        Path("bin", name).chmod(0o755)
    return {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}


def calls(name):
    found = map(json.loads, Path("calls").read_text().splitlines())
    return [call[1:] for call in found if call[0] == name]


def test_jobs_get_the_sites_options_and_the_flags_unchanged(slurm):
    flags = ["--data", f"{AWKWARD}.csv", "--target", "a\nb `c`"]
    site = ["--ranks", "2,8", "--account", "a b", "--nodes", 4, "--modules", "gcc,mpi/4"]
    shown = scaling(*site, "--dry-run", flags=flags, env=slurm).stdout
    assert shown.count("sbatch ") == 3 and not Path(AWKWARD).exists()
    assert scaling(*site, flags=flags, env=slurm).returncode == 0
    two, eight, report = calls("sbatch")
    assert {"--account=a b", "--nodes=2", "--ntasks=2"} < set(two) and "--nodes=4" in eight
    assert f"--output={Path.cwd()}/{AWKWARD.replace('%', '%%')}/job-p2.log" in two
    assert "--dependency=afterany:77:77" in report
    assert calls("module") == [["load", "gcc", "mpi/4"]] * 3
    given = calls("srun")[0]
    assert given[given.index("hpcnn.train") + 1 :][:4] == flags
    assert given[-1] == str(Path(AWKWARD, "allreduce-p2-1").absolute())
    assert [row["status"][:6] for row in rows()] == ["failed"] * 2


@pytest.mark.parametrize(
    "strategy, flags, wanted",
    [
        ("cannon", [], ("synthetic:262144", 4096, 4, None)),
        ("gossip", ["--data", "x.npz", "--batch-size=8", "--period", "2"], ("x.npz", 32, 16, None)),
        ("server", ["--data", "x.npz", "--steps", "5", "--period=2"], ("x.npz", 1024, 16, 5)),
    ],
)
def test_weak_scaling_keeps_a_ranks_work(strategy, flags, wanted):
    config = train_config(Study(Path(), flags, 1, True).flags_of(Point(strategy, 4, 1)))
    assert (
        *config.source.data,
        config.update.batch_size,
        config.stop.epochs,
        config.stop.steps,
    ) == wanted
    assert bool(config.parallel.period) == (strategy == "gossip")


def test_mistakes_are_refused_before_anything_runs():
    assert "no option '--hiden'" in refusal(
        "scaling", "run", "--ranks", 1, "--out", "s", "--", "--hiden", 3
    )
    assert "needs --ranks" in refusal("scaling", "run")
    assert "no study" in refusal("scaling", "report", ".")
    assert "run|report" in succeed("scaling")
    assert not Path("s").exists()


def test_a_setting_that_no_curve_has_is_refused():
    flags = ["--ranks", "1,2", "--out", "study", "--", "--compress", "sign"]
    assert "--compress is for --strategies gossip" in refusal("scaling", "run", *flags)
