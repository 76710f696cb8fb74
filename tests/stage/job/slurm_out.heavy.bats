#!/usr/bin/env bats
# run --out under a real two-node Slurm.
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
    local_disk
}

teardown() {
    cluster_teardown
}

says() {
    [[ -e $1 && $(<"$1") == "$2" ]]
}

is_requeued() {
    [ "$(student squeue --noheader --format=%T --jobs="$1")" = PENDING ]
}

# requeue_on NODE: without the minutes for which Slurm would hold it back.
requeue_on() {
    student scontrol requeue "$JOB"
    wait_until 60 is_requeued "$JOB"
    on login "scontrol update JobId=$JOB ReqNodeList=$1 StartTime=now"
}

@test "a job that is killed and requeued resumes from its last whole checkpoint, on either node" {
    # Each run saves one step, and is then caught halfway through the next. The first dies of
    # Slurm's SIGTERM. The second is killed without notice, together with its hpcstage.
    cat >train <<'END'
cd "$1"
step=0
if [ -e last.ckpt ]; then
    [ "$(sed -n 2p last.ckpt)" = end ] || exit 9
    step=$(head -n 1 last.ckpt)
fi
exec 4>>train.log
echo "$(hostname) resumes from $step" >&4
[ "$step" != 2 ] || exit 0
printf '%s\nend\n' $((step + 1)) >last.ckpt
until cmp -s last.ckpt "$2/runs/last.ckpt" && cmp -s train.log "$2/runs/train.log"; do sleep 0.05; done
exec 3>last.ckpt
echo 99 >&3
sleep 0.5
touch "$2/halfway-$step"
[ "$step" = 0 ] || kill -KILL $PPID
sleep 60
END
    submit --requeue --nodelist=n1 --open-mode=append <<'END'
export HPCSTAGE_OUT_SETTLE_MS=200
hpcstage run pets.tar.zst --out runs -- bash train {out} "$PWD" &
trap wait TERM
wait $! || [ $? != 137 ] || sleep 60
END
    wait_until 60 test -e halfway-0
    requeue_on n2
    wait_until 60 test -e halfway-1
    requeue_on n1
    await "$JOB"
    [ "$status" = 0 ]
    says runs/train.log $'n1 resumes from 0\nn2 resumes from 1\nn1 resumes from 2'
    says runs/last.ckpt $'2\nend'
    holds runs .hpcstage-unfinished last.ckpt train.log

    job_ends_with 0 --nodes=2 <<<'hpcstage clean'
    says runs/train.log $'n1 resumes from 0\nn2 resumes from 1\nn1 resumes from 2'
    says runs/last.ckpt $'2\nend'
    nodes_are_clean
}

@test "every node starts with DIR and delivers to it, or to one pack, and no version is lost" {
    mkdir -m 777 runs
    echo old >runs/old
    hpcstage pack -q runs -o all.tar.zst
    job_ends_with 0 --nodes=2 <<'END'
for place in runs all.tar.zst; do
    hpcstage run --out $place -- srun sh -c 'cd "$HPCSTAGE_OUT"; mkdir step_1
        cp old step_1/$(hostname); hostname >same; [ $SLURM_PROCID = 1 ] || rm old' || exit
done
srun hpcstage run --out each -- sh -c 'hostname >{out}/$(hostname); sleep 0.5'
END
    tar -xf all.tar.zst
    for dir in runs all; do
        holds $dir .hpcstage-conflicts same step_1
        [ "$(cat $dir/step_1/{n1,n2})" = $'old\nold' ]
        [ "$(sort $dir/same $dir/.hpcstage-conflicts/*/same)" = $'n1\nn2' ]
    done
    holds each n1 n2
    nodes_are_clean
}

@test "a checkpoint that was cut short on one node does not stay in DIR in part" {
    cat >train <<'END'
mkdir "$1/step_2"
[ "$SLURM_PROCID" = 0 ] || exec cp train "$1/step_2/1.pt"
printf 'PK\3\4half' >"$1/step_2/0.pt"
until [ -e runs/step_2/1.pt ]; do sleep 0.05; done
exit 1
END
    job_ends_with 1 --nodes=2 <<'END'
HPCSTAGE_OUT_SETTLE_MS=200 hpcstage run --out runs -- srun bash train {out}
END
    contains "$output" "each node has its own {out}"
    holds runs .hpcstage-unfinished
    cmp train runs/.hpcstage-unfinished/*/step_2/1.pt
}

@test "when a job is cancelled, what each node saves still arrives; another job is kept out" {
    cat >train <<'END'
trap 'sleep 0.3; hostname >"$1/saved-$(hostname)"; exit' TERM
touch "$2/ready-$(hostname)"
while :; do sleep 0.05; done
END
    submit --nodes=2 --cpus-per-task=1 --mem=100 <<'END'
exec hpcstage run --out runs -- srun bash train {out} "$PWD"
END
    first=$JOB
    wait_until 60 test -e ready-n1 -a -e ready-n2
    job_ends_with 125 --mem=100 <<<'hpcstage run --out runs -- touch ran'
    contains "$output" "job $first is delivering its results to"
    student scancel "$first"
    await "$first"
    echo "$output"
    holds runs saved-n1 saved-n2
    nodes_are_clean
}
