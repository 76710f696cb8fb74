#!/usr/bin/env bats
# Files that change while they are synced: growing data, logs, and databases with their journals.
# shellcheck disable=SC2154 # bats sets $stderr

load sync

teardown() {
    [ -z "${writer:-}" ] || kill "$writer" 2>/dev/null || true
}

# Opens and closes the file for each line, as a shell loop does.
append_slowly() {
    for line in $(seq "$2"); do
        echo "$line,cat" >>"$1"
        sleep 0.05
    done 3>&- &
    writer=$!
    wait_until 5 test -s "$1"
}

@test "a push or a copy waits for a data file that is being appended to" {
    append_slowly train.csv 15
    push
    wait "$writer"
    cmp train.csv "$FAR/train.csv"

    append_slowly "$PWD/more.csv" 15
    hpcsync copy more.csv "$FAR/"
    wait "$writer"
    cmp more.csv "$FAR/more.csv"
}

@test "a push waits for a writer that has stalled with the file open" {
    need_sight_of_writers
    { echo first && sleep 1 && echo last; } >train.csv 3>&- &
    writer=$!
    wait_until 5 test -s train.csv
    push
    holds "$FAR/train.csv" $'first\nlast'
}

takes_first_part() {
    mkdir "$FAR"
    put "$FAR"/{done,metrics}.csv
    pull
    echo 1,0.5 | tee -a "$FAR"/{metrics.csv,job.out,train.py}
    touch -d '1 second' "$FAR"/{metrics.csv,job.out,train.py}
    run -0 --separate-stderr pull --json
    contains "$stderr" 'may still be growing: job.out (took its first 6 B)'
    [ "$(json '[c["path"] for c in d["changes"] if c.get("growing")]')" = "['job.out', 'metrics.csv']" ]
    holds train.py 1,0.5
}

@test "a pull that takes a log's first part says so, but not of a file that is merely new" {
    on_every_route takes_first_part
}

@test "a log that is open here is pushed as far as it goes, with a word" {
    need_sight_of_writers
    run -0 --separate-stderr push 4>train.log
    contains "$stderr" 'may still be growing: train.log'
}

# log_rows FILE COUNT [crash]: adds rows. After a crash they are still in the write-ahead log, just as
# while a job has the database open.
log_rows() {
    python3 - "$@" <<'END'
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("pragma journal_mode=wal; pragma synchronous=off; create table if not exists t(x)")
db.executemany("insert into t values(?)", [("x" * 200,)] * int(sys.argv[2]))
os._exit(0) if sys.argv[3:] else db.close()
END
    touch -d '1 hour ago' "$1"*
}

# Counted in a copy, since opening a database moves its log into it.
rows_in() {
    rm -rf ../opened && mkdir ../opened && cp "$1"* ../opened
    python3 -c 'import sqlite3, sys
print(sqlite3.connect(sys.argv[1]).execute("select count(*) from t").fetchone()[0])' "../opened/${1##*/}"
}

follows_database() {
    mkdir "$FAR"
    log_rows "$FAR/runs.db" 10 crash
    pull "$@"
    [ "$(files_in . | sed 's/.gitignore //')" = 'runs.db runs.db-wal' ]
    [ "$(rows_in runs.db)" = 10 ]

    log_rows "$FAR/runs.db" 200
    log_rows "$FAR/runs.db" 5 crash
    pull "$@"
    [ "$(rows_in runs.db)" = 215 ]

    log_rows "$FAR/runs.db" 100
    pull "$@"
    [ "$(files_in . | sed 's/.gitignore //')" = runs.db ]
    [ "$(rows_in runs.db)" = 315 ]
}

@test "a database never stays beside a stale journal" {
    on_every_route follows_database
}

@test "a journal goes with its database, even if it is ignored and not named" {
    echo '*-wal' >.gitignore
    follows_database runs.db
}

@test "a database that was opened here does not get its old journal back" {
    mkdir "$FAR"
    log_rows "$FAR/runs.db" 10 crash
    pull
    log_rows runs.db 200
    run -0 --separate-stderr pull
    contains "$stderr" 'kept: runs.db-wal (the journal of a database that differs)'
    [ "$(rows_in runs.db)" = 210 ]
}

@test "a push does not put a database under a job's journal" {
    log_rows runs.db 10
    push
    log_rows "$FAR/runs.db" 3 crash
    log_rows runs.db 200
    run -1 --separate-stderr push
    contains "$stderr" 'conflict: runs.db (the journal beside it'
    [ "$(rows_in "$FAR/runs.db")" = 13 ]

    push --force
    [ "$(rows_in "$FAR/runs.db")" = 210 ]
    [ "$(rows_in "$FAR"/.hpctrash/*/runs.db)" = 13 ]
}

@test "a rollback journal does not outlive its transaction, whatever the database is called" {
    mkdir "$FAR"
    python3 - "$FAR/study" <<'END'
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("create table t(x); pragma cache_size=1; begin")
db.executemany("insert into t values(?)", [("x" * 200,)] * 500)
os._exit(0)
END
    touch -d '1 hour ago' "$FAR"/*
    pull
    [ "$(files_in .)" = 'study study-journal' ]
    log_rows "$FAR/study" 7
    pull
    [ "$(files_in .)" = study ]
    [ "$(rows_in study)" = 7 ]
}

@test "files that are merely named like a journal travel as any other" {
    put notes notes-journal notes-shm
    push
    [ "$(files_in "$FAR")" = 'notes notes-journal notes-shm' ]
}
