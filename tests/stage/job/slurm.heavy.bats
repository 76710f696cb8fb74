#!/usr/bin/env bats
# What goes wrong unnoticed with cp, tar and rm in a job script, under a real two-node Slurm.
# shellcheck disable=SC2154,SC2016

load ../../support/common
load job
load cluster

setup_file() {
    cluster_setup_file
}

teardown_file() {
    cluster_teardown_file
}

setup() {
    cluster_setup
}

teardown() {
    cluster_teardown
}

@test "the second node sees the files too, at the same path, and clean reaches it" {
    local_disk
    job_ends_with 0 --nodes=2 --ntasks-per-node=2 --cpus-per-task=2 --gpus-per-task=1 <<'END'
set -e
export OMP_NUM_THREADS=1 SRUN_CPUS_PER_TASK=2 SLURM_LABELIO=1
data=$(hpcstage extract pets.tar.zst)
srun sh -c 'diff -r pets "$1" && echo "$(hostname) has $1"' - "$data"
hpcstage extract pets.tar.zst
hpcstage extract pets --this-node
hpcstage clean
END
    [ "$(grep -c 'n1 has /local/' <<<"$output") $(grep -c 'n2 has /local/' <<<"$output")" = "2 2" ]
    contains "$output" "staged 12 files (144 B) on 2 nodes"
    contains "$output" "reused 12 files (144 B) on 2 nodes"
    contains "$output" "removed 3 copies"
    nodes_are_clean
}

@test "a full scratch on one node stops the job before the training, and leaves nothing on either" {
    local_disk 64m 2m
    make_large_pack big 4
    tar -czf big.tar.gz big
    job_ends_with 125 --nodes=2 <<'END'
export HPCSTAGE_SCRATCH=/local
hpcstage run big.tar.zst -- touch trained
hpcstage run big.tar.gz -- touch trained
END
    contains "$output" "on n2: \$HPCSTAGE_SCRATCH will not do for big.tar.zst"
    contains "$output" "the data needs 4.2 MB, and 2.1 MB is free"
    [[ $output == *"on n2: "*big.tar.gz*"No space left on device"* ]]
    [ ! -e trained ]
    nodes_are_clean
}

@test "where one node's scratch is too small or a name is taken, all nodes agree on another" {
    local_disk 64m 2m
    on n2 'install -d -o 4242 -m 700 /tmp/hpcstage-4711'
    make_large_pack big 4
    tar -czf big.tar.gz big
    job_ends_with 0 --nodes=2 <<'END'
for source in big.tar.zst big.tar.gz; do
    hpcstage run $source -- srun sh -c "diff -r big {} && echo {}" || exit
done
END
    [ "$(grep -c ^/tmp/hpcstage-4711-1/ <<<"$output")" = 4 ]
    contains "$output" "No space left on device; moving on to /tmp/"
    nodes_are_clean
}

@test "a pattern that no source matches stops a job of several nodes too" {
    local_disk
    make_large_pack big 1
    job_ends_with 125 --nodes=2 <<'END'
hpcstage run pets.tar.zst big.tar.zst --include /pets/ --include /big/ -- touch trained
hpcstage run pets.tar.zst big.tar.zst --include /pets/ --include /big/ --include vall/ -- touch again
END
    contains "$output" "--include 'vall/' matches nothing"
    [ -e trained ]
    [ ! -e again ]
    nodes_are_clean
}

@test "any name reaches every node as text" {
    name=$'-n2 "a\' $(touch made); %j\n*'
    cp -a -- pets "$name"
    printf %s "$name" >name
    job_ends_with 0 --nodes=2 <<'END'
name=$(cat name)
HPCSTAGE_SCRATCH=/tmp/$name hpcstage run --exclude "x$name" "./$name" -- srun diff -r pets {} || exit
hpcstage extract -C "$name.out" -- "$name"
END
    diff -r pets "./$name.out/$name"
    [ ! -e made ]
    nodes_are_clean
}

@test "scratch in memory is held to the job's --mem on every node" {
    make_large_pack big 8
    job_ends_with 125 --nodes=2 --mem=6 <<<'hpcstage run big.tar.zst -- touch trained'
    contains "$output" "/dev/shm: tmpfs, the data needs 8.4 MB of memory there"
    [ ! -e trained ]
}

@test "a cut archive never trains" {
    head -c -30 pets.tar.zst >cut.tar.zst
    tar -czf - pets | head -c -30 >cut.tar.gz
    job_ends_with 1 --nodes=2 <<'END'
hpcstage run cut.tar.zst -- touch trained
echo "run said $?"
data=$(hpcstage extract cut.tar.gz) || exit
touch trained
END
    contains "$output" "run said 125"
    contains "$output" cut.tar.zst
    contains "$output" cut.tar.gz
    [ ! -e trained ]
    nodes_are_clean
}

@test "tasks on a node share one copy, and the first to finish does not delete it" {
    cat >task <<'END'
set -e
if [ "$1" = extract ]; then
    data=$(hpcstage extract pets.tar.zst)
    trap 'hpcstage clean' EXIT
fi
touch "$1.ready.$SLURM_PROCID"
until [ "$(ls "$1".ready.* | wc -l)" = 4 ]; do sleep 0.02; done
if [ "$SLURM_LOCALID" = 1 ]; then
    until [ -e "$1.gone.$SLURMD_NODENAME" ]; do sleep 0.02; done
fi
diff -r pets "${data:-$HPCSTAGE_DATA}"
END
    job_ends_with 0 --nodes=2 --ntasks-per-node=2 <<'END'
set -e
srun sh -c 'hpcstage run pets.tar.zst -- bash task run && touch run.gone.$SLURMD_NODENAME'
srun sh -c 'bash task extract && touch extract.gone.$SLURMD_NODENAME'
END
    [ "$(grep -c 'staged 12' <<<"$output") $(grep -c 'reused 12' <<<"$output")" = "4 4" ]
    nodes_are_clean
}

# An hpcstage that stops in the middle of its extraction, on whichever node.
PAUSED='env LD_PRELOAD=../../bin/shim.so SHIM_SIGNAL=$(kill -l STOP) SHIM_NAME=dog hpcstage'

paused_on() {
    on "$1" 'pgrep --runstates T --exact hpcstage'
}

@test "a killed job leaves no tree that looks whole, and the next job clears up after it" {
    local_disk
    submit --nodelist=n1 <<<"exec $PAUSED extract pets.tar.zst"
    wait_until 60 paused_on n1
    on n1 "kill -KILL $(paused_on n1)"
    await "$JOB"
    [ "$status" = 137 ]
    [ -n "$(on n1 'find /local -name "*.txt"')" ]
    [ -z "$(on n1 'find /local -name ".hpctmp*" -prune -o -name pets -print')" ]

    job_ends_with 0 --nodelist=n1 <<<'hpcstage run pets.tar.zst -- diff -r pets {}'
    nodes_are_clean
}

@test "a task that is killed on one node fails the whole staging" {
    submit --nodes=2 <<END
$PAUSED run pets.tar.zst -- touch trained
echo "run said \$?"
hpcstage clean
END
    wait_until 60 paused_on n2
    on n2 "kill -KILL $(paused_on n2)"
    await "$JOB"
    contains "$output" "run said 125"
    [ ! -e trained ]
    nodes_are_clean
}

@test "a signal to the script during staging leaves no leftovers on any node" {
    submit --nodes=2 <<<"exec $PAUSED run pets.tar.zst -- touch trained"
    wait_until 60 paused_on n1
    wait_until 60 paused_on n2
    student scancel --batch --signal=TERM "$JOB"
    on n1 "kill -CONT $(paused_on n1)"
    on n2 "kill -CONT $(paused_on n2)"
    await "$JOB"
    contains "$output" "stopped by a signal"
    [ ! -e trained ]
    nodes_are_clean
}

@test "the training's failure is the job's, and every node is cleaned all the same" {
    job_ends_with 42 --nodes=2 --gres=gpu:1 --mem-per-gpu=500 <<'END'
hpcstage run pets.tar.zst -- srun sh -c 'diff -r pets {} && exit 42'
END
    nodes_are_clean
}

@test "Slurm's USR1 and TERM reach the training, which has its data to the end" {
    cat >train <<'END'
trap 'echo checkpoint >>heard' USR1
trap 'trap "" TERM; sleep 0.2; cat "$HPCSTAGE_DATA/cat/1.txt" >>heard; exit 0' TERM
touch heard
while :; do sleep 0.02; done
END
    submit --nodes=2 <<<'exec hpcstage run pets.tar.zst -- bash train'
    wait_until 60 test -e heard
    student scancel --batch --signal=USR1 "$JOB"
    wait_until 60 test -s heard
    student scancel "$JOB"
    await "$JOB"
    [ "$(<heard)" = $'checkpoint\nfirst cat 1' ]
    [ -z "$(on n1 'find /tmp/hpcstage-* -mindepth 1')" ]

    # A cancelled job cannot reach its other nodes any more.
    contains "$output" '`hpcstage clean` in a later job'
    "$CLUSTER" user "$SHARED" n2 hpcstage clean
    nodes_are_clean
}

@test "a TERM to the script alone ends the training in time to clean every node" {
    submit --nodes=2 <<<'exec hpcstage run pets.tar.zst -- srun sh -c "touch started; exec sleep 60"'
    wait_until 60 test -e started
    student scancel --batch --signal=TERM "$JOB"
    await "$JOB"
    [ "$status" != 0 ]
    nodes_are_clean
}

@test "the tasks of an array share a copy, which only the end of the last one frees" {
    submit --array=1-3 --nodelist=n1 <<'END'
data=$(hpcstage extract pets.tar.zst) || exit
touch "ready.$SLURM_ARRAY_TASK_ID"
until [ -e "go.$SLURM_ARRAY_TASK_ID" ]; do sleep 0.02; done
diff -r pets "$data" && echo "had its data"
END
    wait_until 60 test -e ready.1 -a -e ready.2 -a -e ready.3
    touch go.1 go.3
    wait_until 60 has_ended "${JOB}_1,${JOB}_3"
    run -0 "$CLUSTER" user "$SHARED" n1 env SQUEUE_STATES=PENDING hpcstage clean
    contains "$output" "is using it"
    touch go.2
    await "$JOB"
    [ "$(grep -c 'had its data' <<<"$output") $(grep -c 'staged 12' <<<"$output")" = "3 1" ]
    "$CLUSTER" user "$SHARED" n1 hpcstage clean
    nodes_are_clean
}

@test "-C reaches every node, extracts once on shared storage, and runs beside another step" {
    local_disk
    mv pets.tar.zst 'p e"t$(s).tar.zst'
    job_ends_with 0 --nodes=2 <<'END'
set -e
srun sh -c 'touch busy; until [ -e done ]; do sleep 0.02; done' &
until [ -e busy ]; do sleep 0.02; done
long=/local/$(printf '%0250d/' 1 2 3 4 5)$'new\nline'
hpcstage extract p\ *.zst -C "$long" >path
LD_PRELOAD=../../bin/shim.so SHIM_LUSTRE=$PWD hpcstage extract p\ *.zst -C out
touch done
wait
srun diff -r pets "$(<path)"
if hpcstage extract - <p\ *.zst; then exit 1; fi
END
    contains "$output" "- is a stream, which only this node can read"
    diff -r pets out/pets
    holds out .hpcstage pets
}

@test "a job that was submitted from inside a step, and an salloc shell, reach their nodes" {
    echo -e '#!/bin/bash\nhpcstage run pets.tar.zst -- srun diff -r pets {}' >script
    await "$(student srun sbatch --parsable --nodes=2 --ntasks=2 script)"
    [ "$status" = 0 ]
    student salloc --nodes=1 bash script
    nodes_are_clean
}

@test "each node's output comes home, and a copy spoiled on one node is passed over on all" {
    local_disk
    job_ends_with 0 --nodes=2 <<'END'
set -e
hpcstage run pets.tar.zst -- srun sh -c 'hostname >{}/model'
data=$(hpcstage extract pets.tar.zst)
srun --nodes=1 --ntasks=1 --nodelist=n2 sh -c 'echo more >>"$1/cat/1.txt"' - "$data"
hpcstage run pets.tar.zst -- srun diff -r pets {}
hpcstage clean
HPCSTAGE_SCRATCH=$PWD/shared hpcstage run pets.tar.zst -- srun sh -c 'touch {}/from-$(hostname)'
END
    [ "$(cat "pets-output-$JOB-n1/model" "pets-output-$JOB-n2/model")" = $'n1\nn2' ]
    [ "$(<"pets-output-$JOB-n2-2/cat/1.txt")" = $'first cat 1\nmore' ]
    [ "$(find . -name 'from-*' -printf '%f\n' | sort)" = $'from-n1\nfrom-n2' ]
    nodes_are_clean
}
