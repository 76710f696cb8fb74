#!/usr/bin/env bats
# No sync discards what may be the only copy, and what a job wrote belongs to the far side.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

# save FILE TEXT: as put does, but each version gets a time of its own.
save() {
    mkdir -p "$(dirname "$1")"
    printf %s "$2" >"$1"
    touch -d "@$((1600000000 + ++SAVES))" "$1"
}

edit_loop() {
    save train.py 'version 1'
    save "$FAR/job.log" 'step 1'
    push && pull
    local round
    for round in 2 3; do
        save train.py "version $round"
        save "$FAR/job.log" "step 1, step $round"
        push && pull
    done
    holds "$FAR/train.py" 'version 3'
    holds job.log 'step 1, step 3'
    [ ! -e .hpctrash ]
    [ ! -e "$FAR/.hpctrash" ]
}

@test "the ordinary loop of edits, pushes and pulls makes no trash" {
    on_every_route edit_loop
}

only_copies() {
    save train.py 'version 1'
    save "$FAR/last.ckpt" 'good weights'
    save "$FAR/results.csv" 'from the job'
    push && pull
    cp -p "$FAR/train.py" ../on-disk
    save train.py 'version 2'
    save results.csv 'from the editor'
    run -0 push
    contains "$output" "replaced: results.csv"
    contains "$output" "$FAR/.hpctrash/"
    [ "$(files_in "$FAR"/.hpctrash/*)" = results.csv ]
    holds "$FAR"/.hpctrash/*/results.csv 'from the job'

    # A power cut there undoes the last push, and leaves the checkpoint empty.
    cp -p ../on-disk "$FAR/train.py"
    save "$FAR/last.ckpt" ''
    run -0 --separate-stderr pull --json
    [ "$(json '[c["reason"] for c in d["changes"]]')" = "['only-copy', 'only-copy']" ]
    holds "$(json 'd["trash"]')/train.py" 'version 2'
    holds "$(json 'd["trash"]')/last.ckpt" 'good weights'
    holds train.py 'version 1'
}

@test "what a sync replaces goes to the trash if it may be the only copy" {
    need python3
    on_every_route only_copies
}

copies() {
    local far=("${REMOTE[@]/"$FAR"/"$FAR/last.ckpt"}")
    head -c 3000000 /dev/urandom >../whole
    mkdir "$FAR"
    cp ../whole "$FAR/last.ckpt"
    touch -t 202001020304 "$FAR/last.ckpt"
    hpcsync copy "${far[@]}" .
    save "$FAR/last.ckpt" stump
    hpcsync copy "${far[@]}" .
    holds last.ckpt stump
    cmp ../whole .hpctrash/*/last.ckpt

    save data.csv 'many rows'
    hpcsync copy data.csv "${REMOTE[@]}"
    save data.csv few
    hpcsync copy data.csv "${REMOTE[@]}"
    holds "$FAR/data.csv" few
    holds "$FAR"/.hpctrash/*/data.csv 'many rows'
}

@test "so does what a copy replaces, either way" {
    on_every_route copies
}

@test "a tracked file that a push only found there is kept the first time that it is replaced" {
    git init -q
    save train.py 'version 1'
    git add .
    save "$FAR/train.py" 'version 1'
    push
    save train.py 'version 2'
    push
    save train.py 'version 3'
    push
    holds <(cat "$FAR"/.hpctrash/*/train.py) 'version 1'
}

job_output() {
    git init -q
    put train.py "$FAR"/{job.log,module.py,runs/1/old.ckpt,runs/2/old.ckpt,outputs/x}
    chmod 700 "$FAR/runs/2"
    push && pull
    git add train.py module.py
    echo more >>"$FAR/job.log"
    rm -r "$FAR"/{runs,module.py}
    mv "$FAR/outputs" "$FAR.outputs"
    ln -s "$FAR.outputs" "$FAR/outputs"
    run -0 hpcsync run "${REMOTE[@]}" -- echo started
    contains "$output" started
    contains "$output" "gone there since: 2 files"
    push --force
    [ "$(files_in "$FAR")" = "job.log module.py outputs train.py" ]
    [ ! -e "$FAR/runs" ]
    [ ! -e "$FAR/.hpctrash" ]
    contains "$(cat "$FAR/job.log")" more

    # What is new here brings its folder back, and a PATH brings back what it names.
    put runs/2/notes
    push
    [ "$(files_in "$FAR/runs")" = 2/notes ]
    [ "$(stat -c %a "$FAR/runs/2")" = 700 ]
    push runs/1
    [ "$(files_in "$FAR/runs")" = "1/old.ckpt 2/notes" ]
    push --force job.log
    cmp job.log "$FAR/job.log"
    contains "$(cat "$FAR"/.hpctrash/*/job.log)" more
}

@test "what came by a pull blocks no run, yields to no --force and is not sent back" {
    on_every_route job_output
}

@test "but it is a conflict once git tracks it, or it has changed here too" {
    git init -q
    put "$FAR"/{tracked,edited}
    pull
    git add tracked
    echo laptop >edited
    echo cluster | tee "$FAR"/{tracked,edited}
    run -125 hpcsync run "$FAR" -- true
    contains "$output" "conflict: tracked (changed remotely)"
    contains "$output" "conflict: edited (changed on both)"
}

race() {
    local i laptop pids=()
    mkdir one
    for i in {1..60}; do echo 'the old one' >"one/$i"; done
    touch -t 202001020304 one/*
    cp -a one two
    for laptop in one two; do
        push -q -C $laptop
        for i in {1..80}; do echo $laptop >"$laptop/$i"; done
    done
    for laptop in one two; do
        push -C $laptop --json >$laptop.json 2>/dev/null 3>&- &
        pids+=($!)
    done
    for i in "${pids[@]}"; do
        reap "$i"
    done
    for laptop in one two; do
        output=$(<$laptop.json)
        [ "$(json 'd["files"] + d["conflicts"], d["failed"]')" = "(80, 0)" ]
        [ "$(json '" ".join(sorted(c["path"] for c in d["changes"] if c["action"] == "send"))')" = \
            "$(cd "$FAR" && grep -lx $laptop -- * | LC_ALL=C sort | xargs)" ]
    done
    [ -z "$(find "$FAR" -name '.hpctmp.*')" ]
}

@test "of two pushes that race, each file has one winner and the other is told" {
    need python3
    on_every_route race
}

@test "a file on another file system than the trash is copied there, unless it is huge" {
    local elsewhere left
    elsewhere=$(mktemp -d /dev/shm/hpcsync-test.XXXXXX) || skip "needs /dev/shm"
    put data/{file,gone,huge,link}
    mkdir "$FAR"
    ln -s "$elsewhere" "$FAR/data"
    push data/gone
    rm data/gone
    save "$FAR/data/file" theirs
    ln -s target "$FAR/data/link"
    truncate -s 1025M "$FAR/data/huge"
    run push --force --delete data
    left=$(cd "$elsewhere" && stat -c '%n %s' -- * | xargs)
    rm -r "$elsewhere"
    [ "$(stat -c %d /dev/shm)" != "$(stat -c %d .)" ] || skip "needs two file systems"
    [ "$status" = 1 ]
    contains "$output" "--no-trash does without it"
    [ "$left" = "file 10 huge 1074790400 link 10" ]
    holds "$FAR"/.hpctrash/*/data/file theirs
    holds "$FAR"/.hpctrash/*/data/gone data/gone
    [ "$(readlink "$FAR"/.hpctrash/*/data/link)" = target ]
}
