"""Runs each benchmark beside its peers: in turn, into fresh destinations, with results checked."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

import corpora
import goals
import rows_cache
import rows_decode
import rows_growth
import rows_jobs
import rows_load
import rows_out
import rows_scale
import rows_stage
import rows_sync
from measure import Setting, Unavailable, empty, remove, require

MODULES = [rows_sync, rows_jobs, rows_stage, rows_out, rows_decode, rows_load, rows_growth]
MODULES += [rows_cache, rows_scale]
ROWS: dict[str, Callable[[Setting], None]] = {
    row.__name__.replace("_", "-"): row for module in MODULES for row in module.ROWS
}
ON_OWN_DATA = ["extract", "pack"]
MAKE_THEIR_DATA = ["shards", "rename", "delta", "bulk", "copy-pack", "many-files", "huge-file"]
MAKE_THEIR_DATA += ["results", "results-flat", "results-idle", "growth", "huge-push"]
MAKE_THEIR_DATA += ["shuffled-patches", "shuffled-tokens", "shuffled-photos"]


def list_rows() -> str:
    indent = " " * (max(map(len, ROWS)) + 4)
    lines = (f"  {name}".ljust(len(indent)) + str(row.__doc__) for name, row in ROWS.items())
    return "\n".join(
        textwrap.fill(line, 100, subsequent_indent=indent, break_on_hyphens=False) for line in lines
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"rows:\n{list_rows()}",
        allow_abbrev=False,  # ./setup looks for --extra-peers
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="default: all, or with --data: extract and pack")
    add("--build", type=Path, required=True, help="the folder with the built programs")
    add("--data", type=Path, help="a data set of your own, in place of every corpus")
    add("--corpora", type=Path, help="where the corpora are kept (default: BUILD/corpora)")
    add("--work", type=Path, help="where archives are put (default: BUILD)")
    add("--scratch", type=Path, default=Path("/dev/shm"), help="where copies go (%(default)s)")
    add("--rounds", type=int, default=3, help="runs of each contender (%(default)s)")
    add("--extra-peers", action="store_true", help="also syq, rapidgzip, DALI and others")
    add("--json", type=Path, help="write every sample to this file")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in ROWS:
            parser.error(f"there is no row '{name}'; --help lists them")
        if arguments.data and name in MAKE_THEIR_DATA:
            parser.error(f"the row '{name}' makes its own data, so it does not go with --data")
    if arguments.rounds < 1:
        parser.error("--rounds has to be 1 or more")
    arguments.work = arguments.work or arguments.build
    written = [
        arguments.work,
        arguments.scratch,
        *([arguments.json.parent] if arguments.json else []),
    ]
    for folder in filter(None, [arguments.data, *written]):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    for folder in written:
        if not os.access(folder, os.W_OK):
            parser.error(f"cannot write to {folder}")
        if arguments.data and folder.resolve().is_relative_to(arguments.data.resolve()):
            parser.error(f"{folder} is written to, so it cannot lie in {arguments.data}")
    return arguments


def as_on_a_cluster(build: Path) -> Path:
    """A folder in which `hpcstage` is the static program, which `hpcsync install` sends."""
    folder, static = build / "bench-programs", build / "hpcstage-static"
    empty(folder)
    if static.exists():
        (folder / "hpcstage").symlink_to(static)
    else:
        print("This build has no static hpcstage, so the dynamic one is measured.")
    return folder


def main() -> int:
    arguments = parse_arguments()
    build: Path = arguments.build.resolve()
    os.environ["PATH"] = os.pathsep.join(
        [
            str(as_on_a_cluster(build)),
            str(build),
            os.environ["PATH"],
            str(Path(sys.executable).parent),
        ]
    )

    kept: Path = (arguments.corpora or build / "corpora").resolve()

    def corpus(name: str) -> Path:
        chosen: Path = arguments.data or corpora.provide(kept, name)
        return chosen.resolve()

    setting = Setting(
        build,
        work=Path(tempfile.mkdtemp(prefix="bench-", dir=arguments.work)).resolve(),
        scratch=Path(tempfile.mkdtemp(prefix="bench-", dir=arguments.scratch)).resolve(),
        rounds=arguments.rounds,
        corpus=corpus,
        staged_corpora=["yours"] if arguments.data else ["fashion", "photos", "fields", "linux"],
        extra_peers=arguments.extra_peers,
        kept=None if arguments.data else kept / "archives",
    )
    names = arguments.rows or (ON_OWN_DATA if arguments.data else list(ROWS))
    failed = []
    try:
        for name in names:
            start, earlier = time.perf_counter(), len(setting.results)
            empty(setting.work)
            empty(setting.scratch)
            try:
                require("/usr/bin/time")
                ROWS[name](setting)
            except Unavailable as reason:
                print(f"\n{name}: not run: {reason}", flush=True)
            except RuntimeError as failure:
                print(f"\n{name}: FAILED: {failure}", flush=True)
                del setting.results[earlier:]
                failed.append(name)
            print(f"({name} took {time.perf_counter() - start:.0f} s)", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(setting.results, indent=1))
    finally:
        remove(setting.work, setting.scratch)
    if not arguments.data:
        goals.print_summary(setting.results, names)
    if failed:
        print("FAILED:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
