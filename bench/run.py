"""Runs each benchmark beside its peers: in turn, into fresh destinations, with results checked."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import corpora
import rows_load
import rows_scale
import rows_stage
import rows_sync
from measure import Setting, Unavailable, empty, require, run

ROWS: dict[str, Callable[[Setting], None]] = {
    row.__name__.replace("_", "-"): row
    for module in (rows_sync, rows_stage, rows_load, rows_scale)
    for row in module.ROWS
}
ON_OWN_DATA = ["extract", "pack"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:17}{row.__doc__}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="default: all, or with --data: extract and pack")
    add("--build", type=Path, required=True, help="the folder with the built programs")
    add("--data", type=Path, help="a data set of your own, in place of every corpus")
    add("--corpora", type=Path, help="where the corpora are kept (default: BUILD/corpora)")
    add("--work", type=Path, help="where archives are put (default: BUILD)")
    add("--scratch", type=Path, default=Path("/dev/shm"), help="where copies go (%(default)s)")
    add("--rounds", type=int, default=5, help="runs of each contender (%(default)s)")
    add("--extra-peers", action="store_true", help="also rclone and rapidgzip, if installed")
    add("--json", type=Path, help="write every sample to this file")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in ROWS:
            parser.error(f"there is no row '{name}'; --help lists them")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    build: Path = arguments.build.resolve()
    os.environ["PATH"] = os.pathsep.join(
        [str(build), os.environ["PATH"], str(Path(sys.executable).parent)]
    )

    def corpus(name: str) -> Path:
        kept: Path = arguments.corpora or build / "corpora"
        chosen: Path = arguments.data or corpora.provide(kept, name)
        return chosen.resolve()

    setting = Setting(
        build,
        work=Path(tempfile.mkdtemp(prefix="bench-", dir=arguments.work or build)).resolve(),
        scratch=Path(tempfile.mkdtemp(prefix="bench-", dir=arguments.scratch)).resolve(),
        rounds=arguments.rounds,
        corpus=corpus,
        staged_corpora=["yours"] if arguments.data else ["fashion", "photos", "fields", "linux"],
        extra_peers=arguments.extra_peers,
    )
    status = 0
    try:
        for name in arguments.rows or (ON_OWN_DATA if arguments.data else ROWS):
            empty(setting.work)
            empty(setting.scratch)
            try:
                require("/usr/bin/time")
                ROWS[name](setting)
            except Unavailable as reason:
                print(f"\n{name}: not run: {reason}", flush=True)
            except RuntimeError as failure:
                print(f"\n{name}: FAILED: {failure}", flush=True)
                status = 1
    finally:
        run("rm", "-rf", setting.work, setting.scratch)
    if arguments.json:
        arguments.json.write_text(json.dumps(setting.results, indent=1))
    return status


if __name__ == "__main__":
    sys.exit(main())
