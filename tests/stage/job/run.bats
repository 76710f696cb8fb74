#!/usr/bin/env bats
# hpcstage run
# shellcheck disable=SC2154,SC2016,SC1083

load ../../support/common
load job

setup() {
    job_setup
    make_pack pets
}

teardown() {
    job_teardown
}

@test "the command runs once with our input and output, and the copy goes with it" {
    run -0 --separate-stderr hpcstage run pets.tar.zst -- sh -c 'cat {}/dog/2.txt -' <<<typed
    [ "$output" = $'first dog 2\ntyped' ]
    holds "$STORE"
}

@test "the exit status is the command's" {
    run -7 hpcstage run pets.tar.zst -- sh -c 'exit 7'
    run -137 hpcstage run pets.tar.zst -- sh -c 'kill -KILL $$'
    run -7 env --ignore-signal=CHLD hpcstage run pets.tar.zst -- sh -c 'exit 7'
    run -126 hpcstage run pets.tar.zst -- ./pets
    run -127 hpcstage run pets.tar.zst -- no-such-command
    contains "$output" "cannot start no-such-command"
    holds "$STORE"
}

@test "the command never starts on bad data" {
    head -c -20 pets.tar.zst >cut.tar.zst
    run -125 hpcstage run cut.tar.zst -- touch ran
    run -125 hpcstage run pets.tar.zst missing.tar -- touch ran
    [ ! -e ran ]
}

@test "a wrong placeholder is found before anything is staged" {
    run -2 hpcstage run pets.tar.zst pets -- echo {3}
    contains "$output" "{3}"
    run -2 hpcstage run pets.tar.zst
    [ ! -e scratch ]
}

@test "the paths are in the arguments and the environment, and all else is as it was" {
    make_pack 'to ys,$(x)'
    one=$(hpcstage extract pets.tar.zst) two=$(hpcstage extract to*.zst)
    run -0 --separate-stderr hpcstage run pets.tar.zst to*.zst -- printf '%s\n' --b={2}/cat {1} {{}}
    [ "$output" = "--b=$two/cat"$'\n'"$one"$'\n{}' ]

    env -i PATH="$PATH" HPCSTAGE_SCRATCH=scratch HPCSTAGE_DATA_3=stale SINGULARITY_BIND=/a:/b \
        hpcstage run pets.tar.zst to*.zst -- env | LC_ALL=C sort >seen
    diff - seen <<END
APPTAINER_BIND=/a:/b,$one,${two%/*}
HPCSTAGE_DATA=$one
HPCSTAGE_DATA_1=$one
HPCSTAGE_DATA_2=$two
HPCSTAGE_SCRATCH=scratch
PATH=$PATH
SINGULARITY_BIND=/a:/b,$one,${two%/*}
END
}

@test "the command inherits no descriptor and no signal setting of ours" {
    look='ls /proc/$$/fd; grep -E "^Sig(Blk|Ign)" /proc/$$/status | sed -E "s/\s.{9}/ /"'
    plain=(env --default-signal --ignore-signal=HUP)
    [ "$("${plain[@]}" hpcstage run -q pets.tar.zst -- sh -c "$look")" = "$("${plain[@]}" sh -c "$look")" ]
}

@test "the command's CPUs and OpenMP settings are left alone" {
    look='grep Cpus_allowed_list /proc/self/status; env | grep OMP_ | sort'
    for settings in OMP_PROC_BIND=true 'OMP_PLACES=cores OMP_NUM_THREADS=1' \
        'GOMP_CPU_AFFINITY=0 OMP_THREAD_LIMIT=1'; do
        read -ra settings <<<"$settings"
        [ "$(env "${settings[@]}" hpcstage run -q pets.tar.zst -- sh -c "$look")" = \
            "$(env "${settings[@]}" sh -c "$look")" ]
    done
}

@test "signals reach the command, which keeps its data until it has ended" {
    cat >train <<'END'
for name in USR1 USR2 HUP; do trap "echo $name >>heard" $name; done
trap 'sleep 0.1; cat "$HPCSTAGE_DATA/cat/1.txt" >>heard; exit 3' TERM
touch heard
while :; do sleep 0.02; done
END
    start env --default-signal hpcstage run pets.tar.zst -- bash train
    wait_until 20 test -e heard
    for name in USR1 USR2 HUP; do
        kill -"$name" "$PID"
        wait_until 20 grep -q "$name" heard
    done
    kill -TERM "$PID"
    finish "$PID"
    [ "$status" = 3 ]
    [ "$(<heard)" = $'USR1\nUSR2\nHUP\nfirst cat 1' ]
    holds "$STORE"
}

# A training below a wrapper script, which reads its data and writes there once it is told to.
write_training() {
    cat >train <<'END'
trap 'touch terminated; exit' TERM
touch ready
until rm go 2>/dev/null; do sleep 0.05; done
cp "$HPCSTAGE_DATA/cat/1.txt" "$HPCSTAGE_DATA/checkpoint"
END
}

@test "after a signal ends the command, the data stays for its descendants" {
    write_training
    for wrapper in 'bash train; :' 'setsid bash -c "bash train; :" & wait' \
        'trap "exit $((128 + $(kill -l USR1)))" USR1; bash train & wait'; do
        start hpcstage run pets.tar.zst -- bash -c "$wrapper" 2>said
        wait_until 20 test -e ready
        kill -USR1 "$PID"
        wait_until 20 grep -q "the data stays" said
        echo >go
        finish "$PID"
        [ "$status" = $((128 + $(kill -l USR1))) ]
        cmp pets/cat/1.txt pets-output/checkpoint
        holds "$STORE"
        rm -r ready pets-output
    done
}

@test "so it does when a wrapper traps the signal and exits as if nothing had happened" {
    write_training
    start hpcstage run pets.tar.zst -- bash -c 'trap : USR1; bash train & wait; exit 0' 2>said
    wait_until 20 test -e ready
    kill -USR1 "$PID"
    wait_until 20 grep -q "the data stays" said
    echo >go
    finish "$PID"
    [ "$status" = 0 ]
    cmp pets/cat/1.txt pets-output/checkpoint
}

@test "a further signal reaches them, and the script's own background work is not waited for" {
    write_training
    start bash -c 'sleep 100 >/dev/null 2>&1 & echo $! >elder
        exec hpcstage run pets.tar.zst -- bash -c "bash train; :"' 2>said
    wait_until 20 test -e ready
    STARTED+=("$(<elder)")
    kill -USR1 "$PID"
    wait_until 20 grep -q "the data stays" said
    kill -TERM "$PID"
    finish "$PID"
    [ -e terminated ]
    kill -0 "$(<elder)"
}

@test "a daemon that is left by a normal exit does not hold the job" {
    run -3 timeout 20 hpcstage run pets.tar.zst -- sh -c 'sleep 100 >&- 2>&- 3>&- & echo $! >pid; exit 3'
    kill "$(<pid)"
    holds "$STORE"
}

@test "Ctrl-C reaches the command once" {
    python3 - <<'END'
import os, pty, signal
train = """
import os, select, signal, time
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"heard"))
print("ready", flush=True)
while not select.select([0], [], [], 0.02)[0]:  # a blocked read could put the handler off
    pass
time.sleep(0.2)
"""
pid, terminal = pty.fork()
if not pid:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp("hpcstage", ["hpcstage", "run", "pets.tar.zst", "--", "python3", "-c", train])
seen = b""
for wanted, key in (b"ready", b"\x03"), (b"heard", b"\n"):
    while wanted not in seen:
        seen += os.read(terminal, 4096)
    os.write(terminal, key)
try:
    while chunk := os.read(terminal, 4096):
        seen += chunk
except OSError:
    pass
assert os.waitpid(pid, 0)[1] == 0 and seen.count(b"heard") == 1, seen
END
}

@test "a signal during staging leaves no leftovers, and the command never starts" {
    start_paused run pets.tar.zst -- touch ran
    kill -TERM "$PID"
    kill -CONT "$PID"
    finish "$PID"
    [ "$status" = 143 ]
    [ ! -e ran ]
    holds "$STORE"
}

@test "a signal ends the wait for a silent pipe" {
    mkfifo pipe
    exec 5<>pipe
    tar -cf - pets | head -c 5000 >&5
    run -143 timeout --preserve-status -k 20 0.3 hpcstage run - -- touch ran <pipe
    [ ! -e ran ]
    [ -z "$(ls -A "$STORE" 2>/dev/null)" ]
}

@test "the last holder removes the copy" {
    mkfifo go
    start hpcstage run pets.tar.zst -- sh -c 'touch ready; cat go; diff -r pets {}'
    wait_until 20 test -e ready
    hpcstage run pets.tar.zst -- hpcstage clean
    hpcstage clean
    echo >go
    finish "$PID"
    [ "$status" = 0 ]
    holds "$STORE"
}

@test "run leaves a copy that extract holds, or that it was told to keep" {
    path=$(hpcstage run --keep pets.tar.zst -- echo {})
    contains "$(hpcstage extract pets.tar.zst 2>&1)" reused
    hpcstage run pets.tar.zst -- true
    diff -r pets "$path"
}

@test "{out} is DIR itself only where nothing tells which files are being written" {
    run -0 --separate-stderr hpcstage run --out runs -- sh -c 'echo a >{out}/a; echo {out}'
    [ "$(cat runs/a)" = a ]
    if sees_writers; then [ ! "$output" -ef runs ]; else [ "$output" -ef runs ]; fi
}
