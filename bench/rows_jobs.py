"""What freezing adds to a submission, on a real Slurm behind a slow link. The jobs are held."""

from __future__ import annotations

import os
from pathlib import Path

from measure import Contender, Setting, Unavailable, race, run, script
from wan import wan

SLURM = Path(__file__).parent.parent / "tests/stage/job/slurm-cluster"


def submit(setting: Setting) -> None:
    """`submit` of a project with one changed file, against `run -- sbatch`."""
    if missing := run(SLURM, "missing").strip():
        raise Unavailable(missing)
    source, shared = setting.work / "source", setting.work / "shared"
    run("cp", "-a", setting.corpus("project"), source)
    source.chmod(0o755)
    (source / "job.sh").write_text("#!/bin/bash\n")
    commit = "git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 commit -qm all"
    run(*script(f'cd "$1"; git init -q; git add -f .; {commit}', source))
    far = shared / "home/project"

    def change() -> None:
        run(SLURM, "root", shared, "login", "scancel", "--user=root")
        with (source / "job.sh").open("a") as file:
            file.write("true\n")

    def check() -> None:
        latest = max((far / ".hpcjobs").glob("*/job.sh")).parent
        run("diff", "-rq", "--no-dereference", "-x.git", "-x.hpcjob", far, latest, "-x.hpcjobs")
        run("cmp", source / "job.sh", latest / "job.sh")

    run(SLURM, "start", shared, os.getpid())
    try:
        with wan(setting, 40, 100) as link:
            home = link.folder / "home"
            (home / ".profile").write_text(f"PATH={home}:$PATH\n")
            for name in ("sbatch", "squeue", "sacct"):
                there = f'{SLURM} root {shared} login env SLURM_TIME_FORMAT=%s {name} "$@"'
                (home / name).write_text(f"#!/bin/sh\nexec {there}\n")
                (home / name).chmod(0o755)

            def contender(command: str, *words: str) -> Contender:
                line = ["hpcsync", command, "-F", link.config, "-C", source]
                line += [f"sunbird-master:{far}", "--", *words]
                return Contender(f"{command} -- {words[0]}", link.on_laptop(line), change)

            frozen = contender("submit", "job.sh")
            frozen.command = [*frozen.command[:-1], "--hold", "job.sh"]
            frozen.check = check
            live = contender("run", "sbatch", "--hold", "job.sh")
            run(*link.on_laptop(script('ssh -F "$1" sunbird-master true 2>/dev/null', link.config)))
            run(*frozen.command)
            race(setting, "Submit, one file changed", [frozen, live], link.wire_bytes)
    finally:
        run(SLURM, "stop", shared)


ROWS = [submit]
