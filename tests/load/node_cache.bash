# What the suites of the node's cache share. Load it after ../support/common.
# shellcheck disable=SC2034 # the suites read the variables

load data
load ../stage/job/job

DRAIN=$HPC_BUILD/tests/load/drain

# 12 MB of text in 100 files, and the same as a token file, in each kind of source.
make_sources() {
    cd "$BATS_FILE_TMPDIR" || return
    mkdir -p lustre/data
    cd lustre || return
    seq 10000000 11399999 >tokens.bin
    split -n 100 --additional-suffix=.txt tokens.bin data/
    hpcstage pack -q data -o 3.tar.zst
    hpcstage pack -q data --level 0 -o 0.tar.zst
    tar -cf data.tar data
    zip -q0r data.zip data
    export DATA=$PWD
    RIGHT=$(figure hash "$("$DRAIN" data suffix=txt hash)")
    export RIGHT
}

cache_setup() {
    job_setup
    mkdir scratch
    # A limit of one byte sends even this little data to scratch.
    LOAD=(suffix=txt hash cache=1 threads=2)
    # Too few to be filled ahead, and in one of the four frames that opening does not read.
    ONE=("${LOAD[@]}" only=22)
}

# hold NAME CMD...: starts a drain that takes its epoch, reports to NAME, and stays.
hold() {
    start "${@:2}" hold >"$1"
}

has_reported() {
    grep -q ^misses "$1"
}

# held NAME CMD...: the same, and waits for the report.
held() {
    hold "$@"
    wait_until 60 has_reported "$1"
}

# kept_by PID: the descriptors of the parts of its nameless file in scratch, if it has one.
kept_by() {
    find "/proc/$1/fd" -lname '*/scratch/* (deleted)' 2>/dev/null
}

# stat_kept FORMAT PID: each different answer for those.
stat_kept() {
    kept_by "$2" | xargs stat -L -c "$1" | sort -u
}

written_by() {
    figure wchar: "$(<"/proc/$1/io")"
}

end() {
    kill -KILL "$1"
    finish "$1"
}
