#!/usr/bin/env bats
# submit, jobs, logs, cancel and pull --job on a real Slurm, which has no accounting. The sshd runs on
# its login host as an ordinary user, allows one session, and its key takes a passphrase.
# shellcheck disable=SC2012,SC2016,SC2030,SC2031,SC2154 # jobs expand these; bats sets $stderr

load ../../support/common
load ../../support/sshd
load ../../ssh/cluster

SLURM=$HPC_SOURCE/tests/stage/job/slurm-cluster

setup_file() {
    NO_CLUSTER=$("$SLURM" missing)
    export NO_CLUSTER SHARED=$BATS_FILE_TMPDIR/shared
    [ -z "$NO_CLUSTER" ] || return 0
    "$SLURM" start "$SHARED" $$ 3>&-
    cp "$HPC_BUILD/hpcsync" "$SHARED/bin"
    local keys=$SHARED/keys
    mkdir "$keys"
    ssh-keygen -q -t ed25519 -N '' -f "$keys/host"
    ssh-keygen -q -t ed25519 -a 1 -N factor -f "$keys/user"
    chown --reference="$SHARED/home" "$keys/host"
    echo "sunbird $(cat "$keys/host.pub")" >"$keys/known_hosts"
    printf '%s\n' "HostKey $keys/host" "AuthorizedKeysFile $keys/user.pub" "StrictModes no" \
        "MaxSessions 1" "KexAlgorithms curve25519-sha256" >"$keys/sshd_config"
    printf '%s\n' "Host sunbird" "User student" "IdentityFile $keys/user" \
        "UserKnownHostsFile $keys/known_hosts" \
        "ProxyCommand $SLURM user $SHARED login /usr/sbin/sshd -i -f $keys/sshd_config" >"$keys/config"
    # Only a login shell finds the cluster.
    printf '%s\n' "export SLURM_CONF=$SHARED/slurm/slurm.conf PATH=$SHARED/bin:\$PATH SITE=swansea" \
        'export SQUEUE_PARTITION=other' 'echo Welcome' >"$SHARED/home/.profile"
}

teardown_file() {
    [ -n "$NO_CLUSTER" ] || "$SLURM" stop "$SHARED"
}

setup() {
    [ -z "$NO_CLUSTER" ] || skip "$NO_CLUSTER"
    laptop_setup
    answer_prompts_with 'echo factor'
    rm -f "$SHARED"/bin/{squeue,sacct}
    SSHD_CONFIG=$SHARED/keys/config
    TOP=$SHARED/home/$BATS_TEST_NUMBER FAR=$SHARED/home/$BATS_TEST_NUMBER/vit
    mkdir -m 777 "$TOP" "$TOP/laptop"
    cd "$TOP/laptop" || return
    echo "remote sunbird = sunbird:$FAR" >.hpcsync
    echo 'rate=1' >config.sh
}

teardown() {
    [ -z "$NO_CLUSTER" ] || return 0
    student scancel --user=student
    hang_up
    laptop_teardown
}

student() {
    "$SLURM" user "$SHARED" login "$@"
}

hang_up() {
    find "$XDG_RUNTIME_DIR" -type s -exec ssh -F "$SSHD_CONFIG" -S {} -O exit sunbird \; 2>/dev/null
}

# From here on, hpcsync itself runs on the login host, and its REMOTE is a local folder.
on_login_host() {
    echo "remote far = $FAR" >.hpcsync
    hs() {
        student timeout 60 hpcsync "$@"
    }
}

# script LINE...: writes job.sh.
script() {
    printf '%s\n' '#!/bin/bash' "$@" >job.sh
}

# field JOB EXPRESSION: evaluates Python on `j`, that job in `jobs --json`.
field() {
    hs jobs --json | python3 -c 'import json, sys
j, = (j for j in json.load(sys.stdin) if j["id"] == int(sys.argv[1]))
print(eval(sys.argv[2]))' "$@"
}

has_left_queue() {
    [ -z "$(student squeue --noheader --jobs="$1")" ]
}

finish() {
    student scontrol release "$1" 2>/dev/null || true
    wait_until 60 has_left_queue "$1"
}

# As five minutes after its end, squeue no longer tells of a job.
forget_ended_jobs() {
    printf '%s\n' '#!/bin/bash' 'exec /usr/bin/squeue "${@/#--states=all/--noheader}"' >"$SHARED/bin/squeue"
    chmod +x "$SHARED/bin/squeue"
}

@test "a sweep of three from a changing tree: follow one, cancel one, and pull each one's results" {
    printf '%s\n' results/ data/ >.gitignore
    echo 'outputs = runs/' >>.hpcsync
    script '#SBATCH --output=logs/%x-%j.out' '. ./config.sh' 'mkdir results' \
        'echo "$rate $(cat data/set)" >results/score' 'touch runs/$SLURM_JOB_ID' 'echo "rate $rate at $SITE"'
    git init -q && git add . && git commit -qm first
    student sh -c "mkdir -p $FAR/data && echo pets >$FAR/data/set"

    local rate ids=() name='$(touch ran) a|"b'
    for rate in 1 2 3; do
        echo "rate=$rate" >config.sh
        run -0 --separate-stderr hs submit -- --hold --job-name="$name" job.sh
        [[ $output =~ ^[0-9]+$ ]]
        ids+=("$output")
    done
    contains "$stderr" "shared with other jobs: data/, runs/"
    echo 'rate=4' >config.sh
    hs push
    run -0 hs jobs
    contains "${lines[1]}" "$name  PENDING (JobHeldUser)"
    [[ ${lines[1]} == *" $(git rev-parse --short=7 HEAD)" && ${lines[2]} == *" dirty" ]]
    run -0 --separate-stderr hs diff --job "${ids[1]}"
    contains "$output" $'-rate=2\n+rate=4'
    lacks "$output" job.sh

    hs cancel "${ids[2]}"
    hs logs -f "${ids[1]}" >../log 2>../said 3>&- &
    started+=($!)
    wait_until 20 grep -q "job ${ids[1]} waits: JobHeldUser" ../said
    student scontrol release "${ids[0]},${ids[1]}"
    ends_with 0 $!
    [ "$(cat ../log)" = 'rate 2 at swansea' ]
    finish "${ids[0]}"
    run -1 hs logs -f
    contains "$output" "job ${ids[2]}: CANCELLED"

    hs pull --job "${ids[0]}" --into ../a
    hs pull --job "${ids[1]}" --into ../b results
    [ "$(cat ../a/results/score ../b/results/score)" = $'1 pets\n2 pets' ]
    [ "$(cd ../a && find . ! -type d | sort)" = "./logs/$name-${ids[0]}.out"$'\n./results/score' ]
    hs pull
    [ "$(ls runs)" = "$(printf '%s\n' "${ids[@]:0:2}" | sort)" ]
    [ ! -e .hpcjobs ]
    [ -z "$(find "$SHARED/home" -name ran)" ]

    # Only the second has a log that was never fetched.
    run -0 hs jobs --clean
    contains "$output" "kept job ${ids[1]}: 1 file is not fetched"
    [ "$(find "$FAR/.hpcjobs" -mindepth 1 -maxdepth 1 -type d | wc -l)" = 1 ]
    [ "$(cat "$FAR/data/set")" = pets ]
    [ "$(prompts)" = 1 ]
    [ "$(hpcsync --complete cancel "" | grep -cx "${ids[1]}")" = 1 ]
}

@test "logs -f gives each line once across a dropped link, and fails with the job" {
    script '#SBATCH -o out -e err' 'seq 1 3' "until [ -e $TOP/go ]; do sleep 0.1; done" 'seq 4 6' \
        'echo oops >&2' 'exit 3'
    hs submit job.sh
    hs logs -f >../log 2>../said 3>&- &
    started+=($!)
    wait_until 20 grep -qx 3 ../log
    hang_up
    touch ../go
    ends_with 1 $!
    seq 1 6 | cmp - ../log
    grep -q 'connecting again' ../said
    grep -qx oops ../said
    grep -q 'FAILED, exit status 3' ../said
}

@test "while a job of run waits, a push may add files but not change them, and submit still works" {
    script '. ./config.sh' 'echo "rate $rate"'
    local live frozen
    live=$(hs run -- sbatch --parsable --hold job.sh)
    echo 'rate=2' >config.sh
    touch new.yaml
    run -1 hs push
    contains "$output" "conflict: config.sh"
    contains "$output" "job $live; hpcsync submit"
    [ -e "$FAR/new.yaml" ]
    frozen=$(hs submit job.sh)
    hpcsync watch -F "$SSHD_CONFIG" 2>../said 3>&- &
    started+=($!)
    wait_until 20 grep -q watching ../said
    echo 'rate=9' >new.yaml
    wait_until 20 grep -q 'conflict: new.yaml' ../said
    kill $!
    reap $!
    finish "$live"
    [ "$(hs logs "$live")" = 'rate 1' ]
    [ "$(hs logs -f "$frozen")" = 'rate 2' ]
    hs push
    [ "$(prompts)" = 1 ]

    printf '%s\n' '#!/bin/sh' "touch $TOP/asked" >"$SHARED/bin/squeue"
    chmod +x "$SHARED/bin/squeue"
    echo 'rate=3' >config.sh
    hs push
    [ ! -e "$TOP/asked" ]
}

@test "a script that names the live folder, or --chdir to it, is protected in the same way" {
    on_login_host
    script "cat $FAR/data/set"
    run -0 hs submit -- --hold job.sh
    lacks "$output" "uses the live folder"
    run -0 hs submit -- --hold --chdir "$FAR" job.sh
    contains "$output" "uses the live folder"
    student scancel --user=student
    script 'cd "$TOP"/vit'
    run -0 hs submit -- --hold job.sh
    contains "$output" 'the job names $TOP/vit'
    echo 'rate=2' >config.sh
    run -1 hs push
    hs push --force
}

@test "the live folder is known however a script spells it, and another of its name is not taken for it" {
    on_login_host
    mkdir conf sets
    touch conf/0.sh sets/README.md
    echo "cd $FAR" >env.sh
    ln -s vit "$TOP/project"
    local line
    for line in "cd \${DIR:-$FAR}" "bash $FAR/conf/\${SLURM_ARRAY_TASK_ID:-0}.sh" "NAME=vit; cd $TOP/\$NAME" \
        "cd $TOP && bash vit/config.sh" 'source "$SLURM_SUBMIT_DIR/env.sh"' "cd $TOP/project" \
        "P=\${P:-$FAR}; train --root \$P" "export ROOT=$FAR/" "cd ~/$BATS_TEST_NUMBER/vit" \
        "cd \$X/$BATS_TEST_NUMBER/vit"; do
        script "$line"
        run -0 hs submit -- --hold job.sh
        contains "$output" "uses the live folder"
        student scancel --user=student
    done
    for line in 'OUT=$X/checkpoints/vit' 'OUT=$HOME/vit' 'X=/scratch; OUT=$X/vit' 'cd $SLURM_TMPDIR/vit' \
        "cd $TOP; conda activate vit" "mkdir $FAR/logs/\$SLURM_JOB_ID" "true # cd $FAR" 'bash ./job.sh' \
        "P=$FAR; . \$P/venv/bin/activate" "train --data $FAR/sets" "ls $FAR/../other"; do
        script "$line"
        run -0 hs submit -- --hold job.sh
        lacks "$output" "uses the live folder"
    done
}

@test "a job is refused that would copy the link to its data, and then change the original" {
    on_login_host
    student mkdir -p "$FAR/data"
    student touch "$FAR/data/set"
    local line
    for line in 'cp -r data $T/' 'srun rsync -a "$SLURM_SUBMIT_DIR/data" $T' 'tar czf x.tgz data/' \
        'D=data; find $D -name "*.jpg"'; do
        script "$line"
        run -1 hs submit job.sh
        contains "$output" "is a link, which"
    done
    script 'set -e; T=$(mktemp -d -p .)' 'cp -rH data $T/a' 'cp -r data/ $T/b' 'rsync -ak data $T/c' \
        'tar chf - data | tar x -C $T' 'cp config.sh data' 'tar cf $T/x.tar -C data set' \
        'echo "cp data to the node" >$T/said' 'cd $T' 'find data -type f -name set' 'rm -r a/* b/* c/data/* data/*'
    [ "$(hs logs -f "$(hs submit job.sh)")" = data/set ]
    [ -e "$FAR/data/set" ]
}

@test "the script is the laptop's, even if it is ignored or lies outside the project" {
    on_login_host
    mkdir made
    echo made/ >.gitignore
    printf '%s\n' '#!/bin/bash' 'echo "old $1"' >made/a.sh
    hs push made/
    printf '%s\n' '#!/bin/bash' 'echo "new $1"' | tee made/a.sh ../common.sh >job.sh
    local word
    for word in made/a.sh ../common.sh "$PWD/job.sh"; do
        [ "$(hs logs -f "$(hs submit "$word" 0.1)")" = 'new 0.1' ]
    done
    script 'bash made/a.sh'
    run -1 hs submit job.sh
    contains "$output" "made/a.sh has changed since you pushed it"
    run -2 hs submit -n 4 job.sh
    contains "$output" "-n may be meant for hpcsync or for the job"
    run -2 hs submit job.sh --lr 0.1
    contains "$output" "put -- before"
}

@test "a variable that the job reads does not stay behind on the laptop" {
    script 'echo "${LR:-0.001} ${SETS:-/sets} ${EXTRA:-}"'
    export LR=0.1 SETS=/laptop/sets EXTRA=1
    run -1 hs submit job.sh
    contains "$output" "the job reads LR, and would not get the value it has here"
    run -1 hs submit -- --export ALL,EXTRA,LR=0.2 job.sh
    contains "$output" "the job reads EXTRA"
    [ ! -e "$FAR" ]
    [ "$(hs logs -f "$(hs submit -- --export=ALL,LR=0.2 job.sh)")" = '0.2 /sets ' ]
}

@test "what another laptop pushed, and this one has deleted from git, is not linked" {
    on_login_host
    mkdir model
    echo 'print("old")' >model/__init__.py
    script 'python3 -c "import model"' 'cat labels.csv'
    git init -q && git add . && git commit -qm first
    echo 'print("new")' >model.py
    git rm -qr model && git add . && git commit -qm second && chown -R --reference="$SHARED/home" .
    student sh -c "mkdir -p $FAR/model && cd $FAR && echo cat >labels.csv && echo 'print(1)' >model/__init__.py"
    [ "$(hs logs -f "$(hs submit job.sh)")" = $'new\ncat' ]
}

@test "a job that make or a launcher submits is protected too" {
    on_login_host
    script true
    printf 'train:\n\t@$(SB) --hold job.sh\nSB = sbatch\n' >Makefile
    echo 'import subprocess; subprocess.run(["sbatch", "--hold", "job.sh"])' >launch.py
    local command
    for command in 'make train' 'python3 launch.py'; do
        # shellcheck disable=SC2086 # several words
        hs run -- $command
        echo "# $command" >>config.sh
        run -1 hs push
        contains "$output" "conflict: config.sh"
        student scancel --user=student
        hs push
    done
}

@test "a job that would read the live folder is refused while its own edits are kept out of it" {
    on_login_host
    script "cd $FAR" '. ./config.sh' 'echo "rate $rate"'
    printf '%s\n' '#!/bin/bash' '. ./config.sh' 'echo "rate $rate"' >relative.sh
    sed "1a #SBATCH --chdir=$FAR" relative.sh >directive.sh
    local first again own words
    first=$(hs submit -- --hold job.sh)
    again=$(hs submit -- --hold job.sh)
    echo 'rate=2' >config.sh
    for words in job.sh directive.sh "-D$FAR relative.sh" "--chdir $FAR relative.sh"; do
        # shellcheck disable=SC2086 # several words
        run -1 hs submit -- --hold $words
        contains "$output" "the job names $FAR, where a job that waits keeps older files"
    done
    [ "$(student squeue --noheader | wc -l)" = 2 ]
    [ "$(find "$FAR/.hpcjobs" -name .hpcjob | wc -l)" = 2 ]
    own=$(hs submit relative.sh)
    finish "$first"
    finish "$again"
    [ "$(hs logs "$first")" = 'rate 1' ]
    [ "$(hs logs -f "$own")" = 'rate 2' ]
    [ "$(hs logs -f "$(hs submit job.sh)")" = 'rate 2' ]
}

@test "without sacct, the ending of each task is known after Slurm has forgotten it" {
    on_login_host
    printf '%s\n' '#!/usr/bin/env python3' '#SBATCH --array=0-2' 'import os, sys' \
        'print("task", os.environ["SLURM_ARRAY_TASK_ID"], sys.argv[1:])' \
        'sys.exit(int(os.environ["SLURM_ARRAY_TASK_ID"]))' >train.py
    local array after
    array=$(hs submit -- train.py 'a b' '')
    after=$(hs submit -- --dependency="afterany:$array" --wrap 'cat config.sh; exit 7')
    forget_ended_jobs
    finish "$after"
    [ "$(field "$array" 'j["name"], [t["exit_status"] for t in j["tasks"]]')" = "('train.py', [0, 1, 2])" ]
    [ "$(field "$after" 'j["state"], j["exit_status"]')" = "('FAILED', 7)" ]
    [ "$(hs logs)" = 'rate=1' ]
    [ "$(hs logs -f "${array}_0")" = "task 0 ['a b', '']" ]
    run -1 hs logs -f "$array"
    contains "$output" "slurm-${array}_2.out <=="$'\ntask 2'
}

@test "with sacct the script is the job's own process, and its ending comes from there" {
    on_login_host
    printf '%s\n' '#!/bin/bash' 'echo "${@: -1}|${@: -1}|OUT_OF_MEMORY|0:125|1-00:00:07|1700000000|n[1-2]"' \
        >"$SHARED/bin/sacct"
    chmod +x "$SHARED/bin/sacct"
    script '[ $$ = $SLURM_TASK_PID ] && echo alone'
    local job
    job=$(hs submit -- --hold job.sh)
    forget_ended_jobs
    finish "$job"
    [ "$(field "$job" 'j["state"], j["elapsed_s"]')" = "('OUT_OF_MEMORY', 86407)" ]
    [ "$(hs logs)" = alone ]
}

@test "a script gets each signal once, keeps its files through a requeue, and is not taken for a success" {
    on_login_host
    script '#SBATCH --open-mode=append' 'trap "echo USR1" USR1; trap "echo INT" INT' \
        'trap "echo TERM; sleep 0.5; exit 0" TERM' 'cat config.sh' 'while :; do sleep 0.1; done 2>/dev/null'
    local job log
    job=$(hs submit job.sh)
    log=$(field "$job" 'j["folder"]')/slurm-$job.out
    wait_until 20 grep -qs rate "$log"
    student scancel --batch --signal=USR1 "$job"
    wait_until 20 grep -q USR1 "$log"
    student scancel --batch --signal=INT "$job"
    wait_until 20 grep -q INT "$log"
    echo 'rate=2' >config.sh
    hs push
    student scontrol requeue "$job"
    started_twice() {
        student scontrol update job="$job" StartTime=now 2>/dev/null
        [ "$(grep -c rate "$log")" = 2 ]
    }
    wait_until 30 started_twice
    student scancel "$job"
    forget_ended_jobs
    finish "$job"
    diff <(grep -v slurmstepd "$log") <(printf '%s\n' rate=1 USR1 INT TERM rate=1 TERM)
    [ "$(field "$job" 'j["state"]')" = CANCELLED ]
}

@test "an editable install does not lead back to the live folder" {
    on_login_host
    mkdir -p lib/vit extra/src/aid
    echo 'rate = 1' | tee lib/vit/__init__.py >extra/src/aid/__init__.py
    echo 'import setuptools; setuptools.setup(name="vit", packages=["vit"], package_dir={"vit": "lib/vit"})' >setup.py
    echo 'import setuptools; setuptools.setup(name="aid", packages=["aid"], package_dir={"": "src"})' >extra/setup.py
    script "cd /; $TOP/env/bin/python -c 'import aid, vit; print(vit.rate, aid.rate)'"
    hs push
    student /usr/bin/python3 -m venv --system-site-packages --without-pip "$TOP/env"
    student "$TOP/env/bin/python" -m pip install -q --no-index --no-deps --no-build-isolation --use-pep517 \
        -e "$FAR" -e "$FAR/extra"
    local job
    job=$(hs submit -- --hold --export=NONE job.sh)
    echo 'rate = 22' | tee lib/vit/__init__.py >extra/src/aid/__init__.py
    hs push
    [ "$(student bash job.sh)" = '22 22' ]
    finish "$job"
    [ "$(hs logs)" = '1 1' ]

    local line python="cd /; $TOP/env/bin/python -c 'import aid, vit; print(vit.rate, aid.rate)'"
    for line in 'export PYTHONPATH=$PWD' 'A=1 PYTHONPATH=. true' 'unset PYTHONHOME PYTHONPATH' \
        'export PYTHONPATH=. # was $PYTHONPATH' "bash -c 'PYTHONPATH=. true'"; do
        script "$line" 'echo $PYTHONPATH'
        run -1 hs submit job.sh
        contains "$output" "the job replaces PYTHONPATH"
    done
    local jobs=()
    for line in '# PYTHONPATH=a' 'export PYTHONPATH=a:$PYTHONPATH' 'echo "PYTHONPATH=${PYTHONPATH}" >/dev/null' \
        'unset PYTHONPATH; export PYTHONPATH=$HPCSYNC_JOB_DIR/.hpcjob'; do
        script "$line" "$python"
        jobs+=("$(hs submit -- --hold job.sh)")
    done
    echo 'rate = 333' | tee lib/vit/__init__.py >extra/src/aid/__init__.py
    hs push
    for job in "${jobs[@]}"; do
        student scontrol release "$job"
    done
    for job in "${jobs[@]}"; do
        finish "$job"
        [ "$(hs logs "$job")" = '22 22' ]
    done

    script "$TOP/env/bin/python -m pip install -q --no-index --no-deps --no-build-isolation --use-pep517 -e . -e extra"
    hs logs -f "$(hs submit job.sh)"
    echo 'rate = 4444' | tee lib/vit/__init__.py >extra/src/aid/__init__.py
    script "$python"
    [ "$(hs logs -f "$(hs submit job.sh)")" = '4444 4444' ]
}

@test "a project that cannot be installed may do with PYTHONPATH as it likes" {
    on_login_host
    script 'export PYTHONPATH=$PWD'
    printf '%s\n' '[tool.ruff]' 'line-length = 100' >pyproject.toml
    hs submit -- --hold job.sh
    printf '%s\n' '[project]' 'name = "vit"' >>pyproject.toml
    run -1 hs submit -- --hold job.sh
    contains "$output" "the job replaces PYTHONPATH"
}

@test "equal files are stored once and read-only; the rest of the live folder is linked, with exceptions" {
    on_login_host
    mkdir src
    echo '*.csv' >.gitignore
    touch src/{model,old}.py
    ln -s ../../sets src/sets
    script '#SBATCH -o train.log'
    git init -q && git add . && git commit -qm first && touch src/gone.py && chown -R --reference="$SHARED/home" .
    hs push
    student sh -c "cd $FAR && mkdir src/__pycache__ && touch src/labels.csv slurm-1.out train.log"
    rm src/gone.py
    local first second
    first=$(field "$(hs submit -- --hold job.sh)" 'j["folder"]')
    echo 'rate=2' >config.sh
    printf 'new' >'src/new one.py'
    second=$(field "$(hs submit -- --hold job.sh)" 'j["folder"]')
    [ "$first/src/model.py" -ef "$second/src/model.py" ]
    [ "$first/job.sh" -ef "$second/job.sh" ]
    [ ! "$first/src/model.py" -ef "$FAR/src/model.py" ]
    cmp job.sh "$second/job.sh"
    run ! student sh -c "echo >>$second/config.sh"
    [ "$(cd "$second" && find . -type l | sort | xargs)" = './src/labels.csv ./src/sets' ]
    [ "$(realpath -m "$second/src/sets")" = "$TOP/sets" ]

    grep -qx 'command sbatch --hold job.sh' "$second/.hpcjob/record"
    git -c safe.directory='*' archive --prefix=rebuilt/ HEAD | tar -xC "$BATS_TEST_TMPDIR"
    git -C "$BATS_TEST_TMPDIR/rebuilt" apply "$second/.hpcjob/diff"
    diff -r --no-dereference -x .git . "$BATS_TEST_TMPDIR/rebuilt"
}

@test "a result that was pulled into the project is the next job's own to write" {
    on_login_host
    script '. ./config.sh; echo $rate >score; echo cat >labels'
    local job
    job=$(hs submit job.sh)
    finish "$job"
    hs pull --job "$job"
    echo 'rate=2' >config.sh
    job=$(hs submit job.sh)
    finish "$job"
    run -1 hs pull --job "$job"
    contains "$output" "conflict: score"
    hs pull --job "$job" --into b
    [ "$(cat score b/score b/labels)" = $'1\n2\ncat' ]
}

@test "submissions at once, from a subfolder or of a script elsewhere, each run their own script" {
    on_login_host
    mkdir sub
    script 'echo "${PWD##*/} $1"'
    mv job.sh sub
    cp sub/job.sh ../other.sh
    cd sub
    local n pids=()
    for n in 1 2 3; do
        hs submit job.sh "$n" >"../../id$n" 3>&- &
        pids+=($!)
    done
    for n in "${pids[@]}"; do ends_with 0 "$n"; done
    hs submit -- -D .. -o 'logs/%x.%3j' "$TOP/other.sh" 4 >../../id4
    for n in 1 2 3; do
        [ "$(hs logs -f "$(cat "../../id$n")")" = "sub $n" ]
    done
    [[ $(hs logs -f) == 20*' 4' ]]
    [ "$(field "$(cat ../../id4)" 'j["name"], j["live"]')" = "('other.sh', False)" ]
}

@test "a failed sbatch leaves no folder, and cancel takes only this project's jobs" {
    on_login_host
    script true
    run -1 --separate-stderr hs submit -- --partition=none job.sh
    [ -z "$output" ]
    contains "$stderr" "nvalid partition"
    [ ! -e "$FAR/.hpcjobs" ]
    local ours other
    ours=$(hs submit -- --hold --quiet job.sh)
    other=$(student sbatch --parsable --hold --chdir=/tmp --wrap true)
    run -1 hs cancel "$ours" "$other"
    contains "$output" "cancelled nothing: $other is no job of this project"
    [ "$(student squeue --noheader --jobs="$ours,$other" | wc -l)" = 2 ]

    ours=$(hs submit -- --hold --array=1-3 job.sh)
    hs cancel "${ours}_2"
    [ "$(field "$ours" '[t["state"] for t in j["tasks"]]')" = "['PENDING', 'CANCELLED', 'PENDING']" ]
}

@test "a later submit clears old frozen files, and never what a job wrote" {
    on_login_host
    script 'echo 0.9 >score' 'rm -f config.sh; echo mine >config.sh'
    local job folder
    job=$(hs submit job.sh)
    finish "$job"
    folder=$(field "$job" 'j["folder"]')
    forget_ended_jobs
    age() {
        local then=$(($(date +%s) - $1 * 86400))
        sed -i -E "s/^submitted .*/submitted 1/; s/^(task( [^ ]+){5}) [0-9]+/\1 $then/" "$folder/.hpcjob/record"
        hs submit -- --hold job.sh
    }
    age 13
    [ -e "$folder/job.sh" ]
    age 15
    [ "$(ls -A "$folder" | LC_ALL=C sort | xargs)" = ".hpcjob config.sh score slurm-$job.out" ]
    [ "$(field "$job" 'j["state"]')" = COMPLETED ]
    run -1 hs diff --job "$job"
    contains "$output" "cleared after 14 days"

    # Another laptop has no state of its own to go by.
    student env XDG_STATE_HOME="$TOP/other" hpcsync pull --job "$job" --into "$TOP/got"
    [ "$(cat "$TOP"/got/{score,config.sh})" = $'0.9\nmine' ]
    student sh -c "echo 0.95 >$folder/score"
    hs jobs --clean
    [ -e "$folder/score" ]
}
