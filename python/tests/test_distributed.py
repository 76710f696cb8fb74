"""Ranks under PyTorch's launchers and Slurm."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest

import hpcload
from support import run, script, torchrun

PROGRAM = Path(__file__).with_name("ranks.py")


def results(folder):
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def assert_shared(outcomes, classes):
    assert [outcome["rank"] for outcome in outcomes] == [0, 1]
    assert [len(outcome["seen"]) for outcome in outcomes] == [25, 25]
    assert sorted(outcomes[0]["seen"] + outcomes[1]["seen"]) == list(range(50))
    undivided = hpcload.Loader(classes, 4, output="numpy").threads
    assert outcomes[0]["threads"] <= (undivided + 1) // 2


def test_torchrun_gives_the_ranks_before_and_after_the_group(classes, tmp_path):
    run(*torchrun(2), PROGRAM, "torchrun", classes, tmp_path)
    got = results(tmp_path)
    assert_shared(got["early"], classes)
    assert got["late"] == got["early"]
    assert [len(outcome["seen"]) for outcome in got["alone"]] == [50, 50]


def test_spawn_needs_the_group_and_one_that_comes_later_is_an_error(classes, tmp_path):
    run(sys.executable, PROGRAM, "spawn", classes, tmp_path)
    got = results(tmp_path)
    assert_shared(got["late"], classes)
    for rank, outcome in enumerate(got["early"]):
        assert (
            f"rank 0 of 1, but torch.distributed now makes this rank {rank} of 2"
            in outcome["error"]
        )
    assert [len(outcome["seen"]) for outcome in got["alone"]] == [50, 50]


def test_slurms_ranks_are_taken_only_on_request_and_only_in_a_step(classes, monkeypatch):
    def share(**options):
        loader = hpcload.Loader(classes, 4, True, return_index=True, output="numpy", **options)
        seen = [i for _, _, index in loader for i in index.tolist()]
        return {"rank": loader.rank, "threads": loader.threads, "seen": seen}

    whole = share()
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert share(slurm_ranks=True) == whole  # the batch script itself

    outcomes = []
    with monkeypatch.context() as step:
        step.setenv("SLURM_STEP_ID", "0")
        step.setenv("SLURM_STEP_NUM_TASKS", "2")
        step.setenv("SLURM_STEP_TASKS_PER_NODE", "2")
        step.setenv("SLURM_CPUS_ON_NODE", str(whole["threads"]))
        for rank in range(2):
            step.setenv("SLURM_PROCID", str(rank))
            assert share()["seen"] == whole["seen"]
            outcomes.append(share(slurm_ranks=True))
    assert_shared(outcomes, classes)


@pytest.mark.parametrize(("step", "expected"), [("3", "1 2\n"), ("batch", "0 1\n")])
def test_a_job_that_inherited_a_steps_variables_is_one_process(classes, step, expected):
    """The process above it bears the title of the Slurm daemon of a step, or of a batch script."""
    code = """
        import os, sys, hpcload
        os.environ["SLURM_TASK_PID"] = str(os.getpid())
        loader = hpcload.Loader(sys.argv[1], slurm_ranks=True, output="numpy")
        print(loader.rank, loader.world_size)
    """
    variables = {"JOB_ID": "7", "STEP_ID": "3", "PROCID": "1", "STEP_NUM_TASKS": "2"}
    environment = os.environ | {f"SLURM_{name}": value for name, value in variables.items()}
    daemon = f"slurmstepd: [7.{step}]", "-c", '"$@"; exit', "sh", *script(code, classes)
    assert run(*daemon, executable="sh", env=environment) == expected


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_workers_escape_the_pin_that_openmp_puts_on_torchs_first_thread(classes):
    """The child starts on the one core that its parent was left with, as under torchrun."""
    child = textwrap.dedent("""
        import contextlib, os, sys, hpcload
        before, pinned, wider = set(os.listdir("/proc/self/task")), os.sched_getaffinity(0), 0
        loader = hpcload.Loader(sys.argv[1], output="numpy", threads=2)
        for thread in set(os.listdir("/proc/self/task")) - before:
            with contextlib.suppress(ProcessLookupError):
                wider += os.sched_getaffinity(int(thread)) > pinned
        print(wider, os.sched_getaffinity(0) == pinned, flush=True)
    """)
    parent = f"""
        import subprocess, sys, torch
        exec({child!r})
        subprocess.run([sys.executable, "-c", {child!r}, sys.argv[1]], check=True)
    """
    environment = os.environ | {"OMP_PROC_BIND": "true"}
    assert run(*script(parent, classes), env=environment) == "2 True\n2 True\n"
