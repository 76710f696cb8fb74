#!/usr/bin/env bats
# The commands in docs/, run as they stand. Those that need Slurm are in readme.heavy.bats.

load ../support/common
load ../support/sshd

# row WORDS: sets $theirs and $ours to the two commands of the row that has these words.
row() {
    IFS='`' read -r _ theirs _ ours _ < <(grep -F -- "$1" "$HPC_SOURCE/docs/moving.md")
}

teardown() {
    [ -z "${SSHD_DIR:-}" ] || sshd_stop
}

# both_give_the_same WORDS: each side of the row runs in a laptop and a remote folder of its own.
both_give_the_same() {
    row "$1"
    (cd theirs && eval "${theirs//sunbird:/sunbird:theirs/} -e 'ssh -F $SSHD_CONFIG'" >/dev/null)
    (cd ours && eval "${ours//sunbird:/sunbird:ours/} -F '$SSHD_CONFIG'")
    diff -r theirs ours
    diff -r -x .hpctrash "$SSHD_HOME/theirs" "$SSHD_HOME/ours"
}

@test "each hpcsync command leaves what the rsync command beside it does" {
    need sshd rsync
    common_setup
    sshd_start "$BATS_TEST_TMPDIR/sshd"
    mkdir -p theirs/src "$SSHD_HOME"/{theirs,ours}
    echo '*.log' >theirs/.rsyncignore
    touch theirs/{old.log,data.tar,src/{a,b,c}.py}
    cp -R theirs ours

    both_give_the_same --exclude-from
    [ "$(ls "$SSHD_HOME/ours/vit")" = $'data.tar\nsrc' ]
    rm {theirs,ours}/{old.log,src/a.py}
    both_give_the_same -avzn
    both_give_the_same '-avz --delete'
    [ ! -e "$SSHD_HOME/ours/vit/src/a.py" ]
    mkdir "$SSHD_HOME"/{theirs,ours}/vit/results
    echo 0.9 | tee "$SSHD_HOME"/{theirs,ours}/vit/results/score.txt
    both_give_the_same 'results/ results/'
    both_give_the_same -avzP
    both_give_the_same 'results old/'
    [ "$(cat ours/results/score.txt ours/old/results/score.txt)" = $'0.9\n0.9' ]
}

@test "each hpcstage command does what the tar command beside it does" {
    common_setup
    mkdir data scratch
    echo cat >data/labels.txt
    tar -czf data.tgz data

    row 'tar -xzf'
    eval "$ours"
    diff -r data out/data
    row 'tar -tvf'
    diff <(eval "$theirs" | awk '{ print $NF }') <(eval "$ours" | awk '{ print $NF }')
    row 'tar -xOf'
    diff <(eval "$theirs") <(eval "$ours")
    row 'tar --zstd'
    eval "$ours"
    [ "$(tar --zstd -xOf data.tar.zst)" = cat ]
    ours=$(grep -o 'hpcstage run [^`]*' "$HPC_SOURCE/docs/moving.md")
    [ "$(HPCSTAGE_SCRATCH=$PWD/scratch bash -c "$ours")" = labels.txt ]
}

@test "the examples on the pages about packs and staging run" {
    common_setup
    mkdir -p imagenet/train scratch
    echo cat | tee imagenet/train/1.txt >imagenet/labels.txt
    tar -cf inner.tar imagenet && tar -cf train.tar inner.tar
    run -0 bash -ec "$(grep '^    hpcstage ' "$HPC_SOURCE/docs/packs-and-archives.md")"
    [ "${lines[-1]}" = cat ]
    [ "$(hpcstage cat train.tar.zst inner/imagenet/labels.txt)" = cat ]

    mkdir shards && touch a.jpg b.jpg
    tar -cf shards/train-0.tar a.jpg && tar -cf shards/train-1.tar b.jpg
    echo 'import os, sys; print(*sorted(os.listdir(sys.argv[2])))' >train.py
    export HPCSTAGE_SCRATCH=$PWD/scratch
    examples=$(awk '/^```/ { inside = $0 == "```sh"; next } inside' "$HPC_SOURCE/docs/hpcstage.md" |
        sed -e 's#/project/##' -e 's/python/&3/')
    # shellcheck disable=SC2016 # the examples set it
    run -0 --separate-stderr bash -ec "$examples"$'\n''cat "$DATA/labels.txt"'
    [ "$output" = $'1.txt\na.jpg b.jpg\ncat' ]
    [ -z "$(find scratch -name '*.txt')" ]
}

@test "the README's line for a job script stages the data and brings the results back" {
    common_setup
    mkdir -p imagenet/train scratch
    echo cat >imagenet/train/1.txt
    hpcstage pack -q imagenet
    echo 'import shutil, sys; shutil.copy(sys.argv[2] + "/1.txt", sys.argv[4])' >train.py
    HPCSTAGE_SCRATCH=$PWD/scratch bash -ec \
        "$(grep '^hpcstage run' "$HPC_SOURCE/README.md" | sed -e 's#/project/##' -e 's/python/&3/')"
    [ "$(cat results/1.txt)" = cat ]
}

# anchors PAGE: its headings, as GitHub names them.
anchors() {
    awk '/^```/ { code = !code } !code && sub(/^#+ /, "") {
             name = tolower($0); gsub(/[^a-z0-9_ -]/, "", name); gsub(/ /, "-", name)
             print seen[name]++ ? name "-" seen[name] - 1 : name }' "$1"
}

@test "every link between the pages leads to a file and a heading" {
    local page link file
    cd "$HPC_SOURCE"
    for page in *.md docs/*.md; do
        grep -oE '\]\([^): ]+\)' "$page" | tr -d '])(' | sort -u | while read -r link; do
            file=$(dirname "$page")/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            [ -e "$file" ] && { [[ $link != *'#'* ]] || anchors "$file" | grep -qx -- "${link#*#}"; } ||
                echo "$page: $link"
        done
    done >"$BATS_TEST_TMPDIR/dead"
    run -1 grep . "$BATS_TEST_TMPDIR/dead"
}
