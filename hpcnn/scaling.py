"""Measure T_P, S_P and efficiency over rank counts, here or as SLURM jobs.

  hpcnn scaling run --ranks 1,2,4,8 --out studies/big -- --model npt-big
  hpcnn scaling report studies/big
  hpcnn scaling report times.csv --json

Flags after -- go to train. The same run command again does only what is missing.
"""

import json
import sys
from collections.abc import Sequence

from hpcnn import cli
from hpcnn.config import ReportConfig, ScalingConfig
from hpcnn.config.flags import parse, show_help
from hpcnn.errors import Failure, UserError
from hpcnn.system import launcher


def _report(config: ReportConfig) -> None:
    from hpcnn.study.report import Report

    report = Report.of(config.study, config.spelling)
    folder = config.out or (config.study if config.study.is_dir() else None)
    print(json.dumps(report.as_json()) if config.json else report.as_text())
    if folder:
        print(f"wrote {report.save(folder, config.study)}", file=sys.stderr)


def _run(config: ScalingConfig, flags: Sequence[str]) -> None:
    from hpcnn.study import running

    if launcher.size() > 1:
        raise UserError("scaling run starts the ranks itself: run it without mpiexec or srun")
    study = running.plan(config, flags)
    if running.run(study, config):
        _report(ReportConfig(study.folder))
        if failed := sum(not study.summary(point) for point in study.points):
            raise Failure(f"{failed} of {len(study.points)} runs failed")


def _dispatch(arguments: list[str]) -> None:
    action, *rest = arguments or ["--help"]
    if action == "run":
        split = rest.index("--") if "--" in rest else len(rest)
        _run(parse("scaling run", __doc__, ScalingConfig, rest[:split]), rest[split + 1 :])
    elif action == "report":
        _report(parse("scaling report", __doc__, ReportConfig, rest))
    elif action in ("-h", "--help"):
        show_help(f"usage: hpcnn scaling run|report [--help]\n\n{__doc__}")
    else:
        raise UserError(f"scaling can run or report, but not {action!r}")


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run_alone(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


if __name__ == "__main__":
    main()
