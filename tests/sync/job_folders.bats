#!/usr/bin/env bats
# What jobs mean for a sync, and the job commands where there is no Slurm.

load sync

@test "outputs are never pushed, and a bare pull fetches them whole" {
    shares_outputs() {
        printf '\xef\xbb\xbfOutputs = runs/, "my logs/"  # shared\r\noutputs=exp/wandb none\r\n' >.hpcsync
        printf '%s\n' runs/ '*.pt' >.gitignore
        put train.py 'my logs/mine' exp/wandb/mine exp/a.py
        push
        [ "$(files_in "$FAR")" = '.gitignore .hpcsync exp/a.py train.py' ]
        put "$FAR-scratch/1/best.pt" "$FAR/my logs/theirs" "$FAR/exp/wandb/run.pt" "$FAR/exp/other.pt"
        ln -s "$FAR-scratch" "$FAR/runs"
        pull --exclude 'my logs'
        [ ! -e 'my logs/theirs' ]
        [ ! -e exp/other.pt ]
        [ -f runs/1/best.pt ]
        [ ! -L runs ]
        [ -f exp/wandb/run.pt ]
        pull
        [ -f 'my logs/theirs' ]
        rm -r runs exp/wandb
        push --delete
        [ -f "$FAR/runs/1/best.pt" ]
        [ -f "$FAR/exp/wandb/run.pt" ]
    }
    on_every_route shares_outputs
}

@test "no command starts on an old version of an ignored file that was pushed by name" {
    starts() {
        hpcsync run -C . "${REMOTE[@]}" "$@" -- true
    }
    heeds_edits() {
        printf '%s\n' '*.yaml' sets/ >.gitignore
        put train.py local.yaml theirs.yaml gone.yaml unsent.yaml sets/a/list sets/b
        push local.yaml theirs.yaml gone.yaml sets/
        touch local.yaml
        chmod 600 "$FAR/local.yaml"
        echo there >"$FAR/theirs.yaml"
        rm "$FAR/gone.yaml" sets/b
        echo here | tee theirs.yaml gone.yaml >unsent.yaml
        starts

        echo LOCAL.yaml >local.yaml
        : >sets/a/list
        run -125 starts
        contains "$output" "local.yaml has changed since you pushed it, but is ignored"
        contains "$output" "'!/sets/a/list' to send it always, or '/sets' to let the two differ"
        run -125 starts
        push
        starts --exclude local.yaml --exclude sets
        holds "$FAR/local.yaml" local.yaml

        echo /sets >.hpcignore
        push local.yaml
        starts
        holds "$FAR/local.yaml" LOCAL.yaml
        holds "$FAR/sets/a/list" sets/a/list
        printf '%s\n' '!/sets/a/list' /local.yaml >.hpcignore
        echo mine >local.yaml
        starts
        holds "$FAR/local.yaml" LOCAL.yaml
        [ ! -s "$FAR/sets/a/list" ]
    }
    on_every_route heeds_edits
}

@test "a push names tracked files that an output keeps back" {
    echo 'outputs = runs/ logs/' >.hpcsync
    put runs/plot.py runs/.gitkeep logs/README.md runs2/a.py
    git init -q && git add .
    put runs/score
    run -0 push
    contains "$output" "not pushed: 1 file that git tracks in runs/, such as runs/plot.py"
    lacks "$output" "in logs/"
    run -0 push runs/plot.py
    lacks "$output" "not pushed"
    [ -f "$FAR/runs/plot.py" ]
}

@test "an output that is no folder of the project is an error that names its line" {
    local name
    for name in /scratch/runs ../runs . 'runs/*' '"runs/ wandb/"' .hpcjobs '[runs, wandb]' 'runs;wandb'; do
        printf 'persist = 1\noutputs = %s\n' "$name" >.hpcsync
        run -1 hpcsync ls
        contains "$output" ".hpcsync:2: "
    done
}

@test "no sync carries, trashes or removes the folders of jobs" {
    leaves_jobs() {
        put train.py .hpcjobs/1/mine "$FAR/.hpcjobs/2/theirs"
        push --no-ignore --include '.hpcjobs/**' --delete
        run -0 pull --no-ignore --delete
        lacks "$output" hpcjobs
        run -1 push --force .hpcjobs
        [ "$(files_in .)" = '.hpcjobs/1/mine train.py' ]
        [ "$(files_in "$FAR")" = '.hpcjobs/2/theirs train.py' ]
    }
    on_every_route leaves_jobs
}

@test "without Slurm the job commands say so, and leave nothing behind" {
    local name
    mkdir ../bin
    for name in hpcsync env printf; do ln -s "$(type -P $name)" ../bin; done
    echo "remote far = $FAR" >.hpcsync
    printf '#!/bin/sh\n' >job.sh
    for name in 'submit job.sh' jobs logs 'cancel 7'; do
        # shellcheck disable=SC2086
        run -1 env PATH="$PWD/../bin" hpcsync $name
        contains "$output" "there is no Slurm here"
    done
    [ ! -e "$FAR/.hpcjobs" ]
}

@test "a file that changes there between the push and the freeze stops the submission" {
    mkdir ../bin
    # The commit is looked up at just that moment.
    printf '%s\n' '#!/bin/sh' "case \$* in *'--verify HEAD') echo rate=2 >'$FAR/config' ;; esac" \
        "exec $(type -P git) \"\$@\"" >../bin/git
    printf '#!/bin/sh\nexit 1\n' | tee ../bin/{sbatch,squeue,sacct} >job.sh
    chmod +x ../bin/*
    echo "remote far = $FAR" >.hpcsync
    echo rate=1 >config
    PATH=$PWD/../bin:$PATH run -1 hpcsync submit job.sh
    contains "$output" "config changed just after the push"
    [ ! -e "$FAR/.hpcjobs" ]
}

@test "a host with only SFTP is refused before anything is pushed" {
    sshd_available || skip "needs sshd"
    (
        sshd_start_sftp_only "$BATS_TEST_TMPDIR/sftp"
        trap sshd_stop EXIT
        echo "remote sunbird = sunbird:vit" >.hpcsync
        run -1 hpcsync submit -F "$SSHD_CONFIG" job.sh
        contains "$output" "SFTP alone will not do"
        [ ! -e "$SSHD_HOME/vit" ]
    )
}

@test "words that could mean two things are refused before any login" {
    echo "remote sunbird = sunbird:vit" >.hpcsync
    touch job.sh
    run -2 offline submit job.sh -v
    contains "$output" "-v may be meant for hpcsync or for the job"
    run -2 offline submit sunbird
    run -2 offline cancel all
    contains "$output" "'all' is not a job's id"
    run -2 offline pull --job 7_1
}

@test "a record of format 1 opens, and a later format asks for an upgrade" {
    echo "remote far = $FAR" >.hpcsync
    put "$FAR"/.hpcjobs/{1,2}/score "$FAR"/.hpcjobs/{1,2}/.hpcjob/record
    printf '%s\n' 'hpcsync job 1' 'id 7' 'name a\nb' 'submitted 1700000000' 'later key' \
        'task - 7 COMPLETED 0 61 1700000100 n1' >"$FAR/.hpcjobs/1/.hpcjob/record"
    printf '%s\n' 'hpcsync job 2' 'id 8' >"$FAR/.hpcjobs/2/.hpcjob/record"
    run -0 hpcsync pull --job 7
    contains "$output" "upgrade hpcsync"
    [ "$(files_in .)" = '.hpcsync score' ]
    run -1 hpcsync pull --job 8
}
