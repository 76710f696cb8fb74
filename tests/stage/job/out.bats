#!/usr/bin/env bats
# run --out on one node.
# shellcheck disable=SC2154,SC2016,SC1083,SC2030,SC2031

load ../../support/common
load job

setup() {
    job_setup
    need_sight_of_writers
    export HPCSTAGE_OUT_SETTLE_MS=200
}

teardown() {
    touch stop
    job_teardown
}

# begin SCRIPT: runs it in {out} in the background, with `runs` as DIR. Its `await NAME` waits for a
# file in the test's folder, and it ends once there is one called stop. Sets $OUT.
begin() {
    rm -f where
    start setsid hpcstage run --out runs -- bash -c '
        top=$PWD
        await() { until [[ -e $top/$1 || -e $top/stop || ! -e $top ]]; do sleep 0.02; done; }
        cd "$HPCSTAGE_OUT" && echo "$PWD" >"$top/where" && eval "$1" && await stop' - "$1" 2>said
    wait_until 20 test -s where
    OUT=$(<where)
}

end_with() {
    touch stop
    finish "$PID"
    cat said
    [ "$status" = "$1" ]
}

says() {
    [[ -e $1 && $(<"$1") == "$2" ]]
}

# Returns once all that was due before now has had its turn.
let_deliveries_pass() {
    local turn
    for turn in 1 2; do
        echo "$BASHPID $RANDOM $turn" >"$OUT/clock.log"
        wait_until 20 cmp -s "$OUT/clock.log" runs/clock.log
    done
}

@test "{out} starts as DIR, and what the command makes of it comes back, however it ends" {
    make_pack pets
    make_data runs old
    make_data runs/dog/old
    chmod 700 runs
    cp -a runs expected
    work='rm -r "$1/emu" "$1/cat/1.txt"; echo new >"$1/dog/1.txt"; mkdir -p "$1/a b/empty"
        cp "$2/cat/2.txt" "$1/a b"; chmod +x "$1/cat/3.txt"; ln -s dog/1.txt "$1/latest"
        rm -r "$1/dog/old"; echo flat >"$1/dog/old"; seq 500000 >"$1/a b/large"
        rm -r "$1/cat/4.txt"; mkdir "$1/cat/4.txt"; echo deep >"$1/cat/4.txt/in"'
    sh -c "$work" - expected pets
    run -3 hpcstage run pets.tar.zst --out runs -- sh -c "$work; exit 3" - {out} {}
    contains "$output" "delivered 7 files"
    diff -r --no-dereference expected runs
    diff <(cd expected && find . -printf '%p %m\n' | sort) <(cd runs && find . -printf '%p %m\n' | sort)
    holds "$STORE"
    holds "$HOME"
}

@test "the command learns of {out} by word and by variable, and needs no SOURCE" {
    export APPTAINER_BIND=/opt
    run -0 --separate-stderr hpcstage run --out runs -- sh -c \
        'out=x; echo "$1 $2 ${out} $3 $HPCSTAGE_OUT $APPTAINER_BIND ${HPCSTAGE_DATA-unset}"' - \
        --dir={out}/a '{{out}}' '{2}'
    read -r first _ <<<"$output"
    path=${first#--dir=} path=${path%/a}
    [[ $path == "$STORE"/* ]]
    [ "$output" = "--dir=$path/a {out} x {2} $path /opt,$path unset" ]
    holds runs

    make_pack pets
    run -0 hpcstage run -q pets.tar.zst -- echo {out} '{{out}}'
    [ "$output" = "{out} {{out}}" ]
}

@test "what cannot work is refused before the command starts" {
    touch file
    run -2 hpcstage run -- touch ran
    run -2 hpcstage run --out runs -- touch ran {}
    contains "$output" "there is none"
    run -2 hpcstage run file -- touch ran -r {out}
    contains "$output" "add --out DIR"
    for place in file '' results.zip host:/scratch/runs; do
        run -2 hpcstage run --out "$place" -- touch ran
    done
    echo mine >notes.tar.zst
    run -125 hpcstage run --out notes.tar.zst -- touch ran
    says notes.tar.zst mine
    mkdir -m 500 shut
    run -125 unprivileged hpcstage run --out shut -- touch ran
    contains "$output" "cannot write to $PWD/shut: Permission denied"
    [ ! -e ran ]
}

@test "finished files and open logs arrive meanwhile, but no file that is being written" {
    mkdir runs
    echo old >runs/last.ckpt
    begin 'echo done >result; exec 3>last.ckpt 4>train.log 5>progress 6>next.pt.tmp
        echo half >&3; echo one >&4; echo 1% >&5; echo half >&6; printf "PK\3\4half" >cut.pt
        await more; echo rest >&3; echo two >&4; echo rest >&6; exec 3>&- 6>&-
        mv next.pt.tmp next.pt; ln -s "$PWD/next.pt" best; rm cut.pt'
    wait_until 20 says runs/train.log one
    let_deliveries_pass
    [ "$(cd runs && echo *)" = "clock.log last.ckpt progress result train.log" ]
    says runs/last.ckpt old
    touch more
    wait_until 20 says runs/last.ckpt $'half\nrest'
    wait_until 20 says runs/best $'half\nrest'
    wait_until 20 says runs/train.log $'one\ntwo'
    end_with 0
    holds runs best clock.log last.ckpt next.pt progress result train.log
    [ "$(readlink runs/best)" = next.pt ]
}

@test "a checkpoint folder appears whole, and the one before it goes only then" {
    mkdir -p runs/checkpoint-1
    echo one | tee runs/checkpoint-1/{config,weights} >/dev/null
    echo checkpoint-1 >runs/latest
    begin 'mkdir checkpoint-2; echo two >checkpoint-2/config; exec 3>checkpoint-2/weights
        rm -r checkpoint-1; echo checkpoint-2 >latest; await more; echo two >&3; exec 3>&-'
    let_deliveries_pass
    let_deliveries_pass
    [ "$(cd runs && echo */*)" = "checkpoint-1/config checkpoint-1/weights" ]
    says runs/latest checkpoint-1
    touch more
    wait_until 20 test ! -e runs/checkpoint-1
    says runs/checkpoint-2/weights two
    end_with 0
    holds runs checkpoint-2 clock.log latest
}

@test "checkpoints that are rotated or written over faster than they settle still arrive, whole" {
    export HPCSTAGE_OUT_SETTLE_MS=400
    begin 'for ((i = 100; i < 2000; i++)); do
            [ ! -e "$top/stop" ] || break
            printf "\0%s" "$i $i" >last.pt; printf "\0%s" "$i $i $i" >$i.pt; rm -f $((i - 2)).pt; sleep 0.05
        done'
    wait_until 20 test -e runs/last.pt
    wait_until 20 compgen -G 'runs/???.pt'
    first=$(cd runs && echo ???.pt)
    wait_until 20 test ! -e "runs/${first%% *}"
    compgen -G 'runs/???.pt'
    [[ $(tr -d '\0' <runs/last.pt) =~ ^[0-9]{3}\ [0-9]{3}$ ]]
    end_with 0
    [ "$(find runs -type f | wc -l)" = 3 ]
}

@test "what a signal cuts short replaces nothing, and what the command saves on a signal does" {
    mkdir runs
    echo old | tee runs/{last,before}.ckpt >/dev/null
    begin 'rm before.ckpt; exec 3>last.ckpt 4>train.log; echo half >&3; echo line >&4
        mkdir step_2; echo first >step_2/shard; sleep 0.1; touch "$top/ready"'
    wait_until 20 test -e ready
    kill -TERM -- "-$PID"
    end_with 143
    says runs/last.ckpt old
    says runs/train.log line
    says runs/.hpcstage-unfinished/*/last.ckpt half
    says runs/.hpcstage-unfinished/*/step_2/shard first
    holds runs .hpcstage-unfinished before.ckpt last.ckpt train.log
    contains "$(<said)" "last.ckpt may have been cut short"

    rm stop ready
    begin 'ls -A >"$top/seen"; trap "{ echo new; sleep 0.1; echo state; } >last.ckpt; exit 143" TERM
        exec 3<> <(:); touch "$top/ready"; while :; do read -ru 3 -t 0.2; done'
    wait_until 20 test -e ready
    kill -TERM "$PID"
    end_with 143
    says runs/last.ckpt $'new\nstate'
    lacks "$(<seen)" unfinished
}

@test "a crash keeps what was closed, and sets aside what was open" {
    run -137 hpcstage run --out runs -- bash -c \
        'cd {out}; exec 3>model.bin; echo half >&3; sleep 0.1; echo whole >model.json; kill -9 $$'
    holds runs .hpcstage-unfinished model.json

    run -1 hpcstage run --out runs -- sh -c ': >{out}/model.json; exit 1'
    says runs/model.json whole
}

@test "a file that shrinks takes its name, and the version before it is kept" {
    mkdir -p runs/sub
    seq 20000 >whole
    cp whole runs/sub/w.bin
    run -0 hpcstage run --out runs -- sh -c 'echo cut >new; mv new {out}/sub/w.bin'
    contains "$output" "the earlier one is kept in $PWD/runs/.hpcstage-replaced/"
    says runs/sub/w.bin cut
    cmp whole runs/.hpcstage-replaced/*/sub/w.bin
    [ "$(hpcstage run --out runs -- ls -A {out})" = sub ]
}

@test "checkpoints keep their order in time, there and back" {
    export HPCSTAGE_OUT_SETTLE_MS=60000
    for place in runs all.tar.zst; do
        hpcstage run --out $place -- sh -ec 'cd {out}; for i in 12 8 11 9 10; do
            mkdir step_$i; echo >step_$i/w; echo >$i.pt; touch -d "@$((1000000000 + i))" step_$i $i.pt; done'
        for by in -t -tc; do
            run -0 hpcstage run -q --out $place -- sh -c "cd {out}; echo \$(ls -d $by step_*; ls $by *.pt)"
            [ "$output" = "step_12 step_11 step_10 step_9 step_8 12.pt 11.pt 10.pt 9.pt 8.pt" ]
        done
    done
    [ "$(stat -c %Y runs/step_9)" = 1000000009 ]
}

@test "a relative link out of DIR leads to the same file from {out}, and stays as it is" {
    mkdir -p runs/sub big
    echo base >base.pt
    ln -s ../base.pt runs/last.pt
    ln -s ../../big runs/sub/big
    ln -s ../last.pt runs/sub/inner
    run -0 hpcstage run -q --out runs -- sh -ec 'cd {out}; cat last.pt sub/inner; echo 1 >sub/big/new
        mv last.pt first.pt; cp -P sub/big sub/again'
    [ "$output" = $'base\nbase' ]
    says big/new 1
    [ "$(readlink runs/{first.pt,sub/{big,again,inner}} | xargs)" = \
        "../base.pt ../../big ../../big ../last.pt" ]
}

@test "Lightning's checkpoint does not resume under another path unasked, and others do" {
    need python3
    save='import pickle, sys
pickle.dump({sys.argv[2]: "", "dirpath": sys.argv[1]}, open(sys.argv[1] + "/last.ckpt", "wb"), 2)'
    hpcstage run --out runs -- python3 -c "$save" {out} best_model_path
    hpcstage run --out runs -- true
    export HPCSTAGE_SCRATCH=$PWD/next
    run -125 hpcstage run --out runs -- true
    contains "$output" "Lightning wrote last.ckpt with the scratch in $(realpath scratch),"
    HPCSTAGE_OUT_MAY_MOVE=1 hpcstage run --out runs -- python3 -c "$save" {out} other
    HPCSTAGE_SCRATCH=$PWD/third hpcstage run --out runs -- true
}

@test "a script that cleans up its {out} removes nothing from DIR" {
    make_data runs
    cp -a runs before
    hpcstage run --out runs -- sh -c 'rm -r {out}/*'
    hpcstage run --out runs -- rm -r {out}
    diff -r before runs
}

@test "what is written beside {out} is not lost, nor after a kill" {
    run -0 hpcstage run --out runs -- sh -c 'echo 1 >{out}.json; mkdir {out}/../plots
        echo 2 >{out}/../plots/a; echo 3 >{out}/../note'
    contains "$output" "wrote beside {out}"
    [ "$(cat runs/output-*/{results.json,plots/a,note})" = $'1\n2\n3' ]
    hpcstage run --out all.tar.zst -- sh -c 'echo 4 >{out}/a; mv {out} {out}.old'
    [ "$(tar -xOf all.tar.zst --wildcards '*/results.old/a')" = 4 ]

    run -137 hpcstage run --out killed -- sh -c 'echo 5 >{out}.json; kill -KILL $PPID'
    hpcstage clean
    says "$(find killed -name results.json)" 5
    holds "$STORE"
}

@test "clean waits its turn while another node's last results go to the same DIR" {
    HPCSTAGE_SCRATCH=$PWD/other run -137 hpcstage run --out runs -- \
        sh -c 'echo left >{out}/a.log; kill -KILL $PPID'
    begin 'trap "await more; exit" USR1; touch "$top/ready"; await never'
    wait_until 20 test -e ready
    first=$PID
    kill -USR1 "$first"
    start env HPCSTAGE_SCRATCH="$PWD/other" hpcstage clean 2>waiting
    wait_until 20 test -s waiting
    touch more
    finish "$first"
    finish "$PID"
    says runs/a.log left
}

@test "on a full destination the old checkpoint stays, and the new one goes once there is room" {
    need_root "mount a small file system"
    mkdir runs
    export -f begin end_with says start finish reap is_gone wait_until holds
    unshare --mount bash -ec '
        mount -t tmpfs -o size=8m small runs
        head -c 3M /dev/urandom | tee runs/1.pt >runs/.hpctmp.ffffffffffffffff.filler
        begin "head -c 3M /dev/urandom >2.pt; rm 1.pt"
        wait_until 20 grep -q "No space left on device; the results wait" said
        [ "$(ls runs)" = 1.pt ]
        rm runs/.*.filler
        wait_until 20 test ! -e runs/1.pt
        cmp "$OUT/2.pt" runs/2.pt
        end_with 0
        holds runs 2.pt'
}

@test "after SIGKILL the next run on the node delivers what was finished, and starts from that" {
    export HPCSTAGE_OUT_SETTLE_MS=4000
    mkdir runs
    echo old | tee runs/{last.ckpt,theirs,removed} >/dev/null
    touch -t 202001020304 runs/* # the stamp of a file that is milliseconds old vouches for nothing
    begin 'echo whole >1.ckpt; exec 3>last.ckpt 4>train.log; echo half >&3; echo line >&4
        mkdir step_2; exec 5>step_2/shard; echo step_2 >pointer; sleep 0.1; touch "$top/ready"'
    wait_until 20 test -e ready
    wait_until 20 test "$OUT/../../note" -nt ready
    kill -KILL -- "-$PID"
    finish "$PID"
    [ ! -e runs/1.ckpt ]
    echo newer >runs/theirs
    rm runs/removed
    touch runs/.hpctmp.part.0123456789abcdef
    run -0 --separate-stderr hpcstage run --out runs -- sh -c 'cd {out}; pwd; cat *'
    [ "$output" = "$OUT"$'\nwhole\nold\nnewer\nline' ]
    holds runs .hpcstage-unfinished 1.ckpt last.ckpt theirs train.log
    holds "$STORE"
}

@test "what a killed run left does not come back into a DIR that was removed or emptied" {
    export HPCSTAGE_OUT_SETTLE_MS=60000
    for removal in 'mv runs gone' 'rm runs/first'; do
        run -137 hpcstage run --out runs -- sh -c 'echo bad >{out}/train.log; kill -KILL $PPID'
        $removal
        run -0 --separate-stderr hpcstage run --out runs -- sh -c 'ls -A {out}; echo >{out}/first'
        [ -z "$output" ]
        contains "$stderr" "train.log is of a run whose results were removed"
        says runs/.hpcstage-unfinished/*/train.log bad
        rm -r runs/.hpcstage-unfinished
    done
}

@test "a database that is in use arrives in a state that it has had" {
    need python3
    cat >writer.py <<'END'
import os, sqlite3, sys, time
databases = [sqlite3.connect(name) for name in ("plain.db", "logged")]
databases[1].execute("pragma journal_mode=wal")
for db in databases:
    db.execute("pragma synchronous=off")
    db.execute("create table t (n)")
while not os.path.exists(sys.argv[1]):
    for db in databases:
        db.executemany("insert into t values (?)", [(1,), (-1,)])
        db.commit()
    time.sleep(0.02)
END
    begin 'python3 "$top/writer.py" "$top/stop"'
    wait_until 20 test -e runs/plain.db -a -e runs/logged-wal
    kill -KILL -- "-$PID"
    finish "$PID"
    [ ! -e runs/logged-shm ]
    check='import sqlite3, sys
for name in sys.argv[1:]:
    db = sqlite3.connect(name)
    assert db.execute("pragma integrity_check").fetchone() == ("ok",)
    assert db.execute("select sum(n) from t").fetchone() == (0,)'
    cp -r runs seen
    python3 -c "$check" seen/plain.db seen/logged
    hpcstage run --out runs -- python3 -c "$check" {out}/plain.db {out}/logged
    holds runs logged plain.db
}

@test "what someone else puts in DIR is neither replaced nor removed" {
    mkdir runs
    echo old | tee runs/{edited,dropped,untouched} >/dev/null
    begin 'await more; echo ours | tee edited both >/dev/null; rm dropped
        mkdir new; echo ours | tee new/{both,ours} >/dev/null'
    mkdir runs/new
    echo theirs | tee runs/{edited,dropped,untouched,both,own,new/both} >/dev/null
    touch more
    wait_until 20 test -e runs/new/ours
    end_with 0
    [ "$(cat runs/{edited,dropped,untouched,both,own,new/both} | uniq)" = theirs ]
    [ "$(cat runs/.hpcstage-conflicts/*/{edited,both,new/both} | uniq)" = ours ]
    contains "$(<said)" "3 more in .hpcstage-conflicts"
}

@test "results that cannot go out stay on the node, until the command in the message fetches them" {
    mkdir -p runs/sub
    echo old >runs/1.ckpt
    run -1 unprivileged hpcstage run --out runs -- sh -c \
        'chmod 500 runs/sub; cd {out}; echo new >sub/2.ckpt; echo fits >other; rm 1.ckpt'
    contains "$output" "Permission denied"
    holds runs 1.ckpt other sub
    fetch=$(sed -n 's/.*this fetches them: //p' <<<"$output")
    run -1 unprivileged hpcstage clean
    contains "$output" "kept 1"
    run -125 unprivileged hpcstage run --out runs -- true
    chmod 700 runs/sub
    env -u HPCSTAGE_SCRATCH sh -c "$fetch"
    says runs/sub/2.ckpt new
    holds "$STORE"

    run -7 unprivileged hpcstage run --out runs -- sh -c 'chmod 500 runs/sub; date >{out}/sub/3; exit 7'
    unprivileged hpcstage clean --force
    holds "$STORE"
}

@test "a second job is refused while the first is at work, and waits for one that is ending" {
    begin 'trap "await more; echo saved >last.ckpt; exit" USR1; touch "$top/ready"; await never'
    wait_until 20 test -e ready
    hpcstage clean
    run -125 hpcstage run --out "$PWD/runs/" -- touch ran
    contains "$output" "another hpcstage is delivering its results to $PWD/runs"
    first=$PID
    kill -USR1 "$first"
    start hpcstage run --out runs -- cp {out}/last.ckpt resumed 2>waiting
    wait_until 20 grep -q "waiting for the last results" waiting
    touch more
    finish "$first"
    finish "$PID"
    says resumed saved
    holds runs last.ckpt
}

@test "a pack gathers the results, and the next run starts from it" {
    hpcstage run --out box/a.tar.zst -- sh -c 'cd {out}; mkdir sub; echo 1 | tee sub/kept gone both'
    hpcstage run --out box/a.tar.zst -- sh -c '
        tar -xf box/a.tar.zst; echo theirs | tee a/both a/own; hpcstage pack a -o box; rm -r a
        cd {out}; rm gone; echo 2 >>sub/kept; echo ours >both; echo "*" >.hpcignore'
    holds box a.tar.zst
    tar -xf box/a.tar.zst
    holds a .hpcignore .hpcstage-conflicts both own sub
    [ "$(cat a/sub/kept a/both a/.hpcstage-conflicts/*/both)" = $'1\n2\ntheirs\nours' ]

    run -1 unprivileged hpcstage run --out box/a.tar.zst -- sh -c 'chmod 500 box; echo 3 >{out}/own'
    chmod 700 box
    hpcstage clean
    [ "$(hpcstage cat box/a.tar.zst a/own)" = 3 ]
    holds box a.tar.zst
    holds "$STORE"
}

@test "results arrive where the kernel cannot watch {out}, and files written beside the data too" {
    make_pack pets
    start hpcstage run pets.tar.zst --out runs -- sh -c '
        rmdir {out}; mkdir -p {out}/sub; echo 1 >{out}/sub/early; echo cache >{}/cache
        until [ -e stop ]; do sleep 0.02; done; echo 2 >{out}/late' 2>said
    wait_until 20 says runs/sub/early 1
    end_with 0
    holds runs late sub
    [ -n "$(find pets-output -name cache)" ]
}
