#!/usr/bin/env bats
# What spares the user words, or a detour by rsync: a left-out REMOTE, --into, diff, wildcards and
# --max-size.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

@test "REMOTE may be left out where there is one, or a default" {
    put a sub/b
    run -2 offline push
    [[ $output == *"hpcsync init"* ]]
    hpcsync init "$FAR" --name one
    hpcsync push sub
    [ "$(files_in "$FAR")" = sub/b ]
    hpcsync push ./a
    run -0 hpcsync run -q -- cat a
    [ "$output" = a ]
    hpcsync status

    hpcsync init "$FAR-2" --name two
    run -2 offline push a
    [[ $output == *"has one, two"* ]]
    echo 'Default = "TWO"' >>.hpcsync
    (cd sub && hpcsync push .)
    [ "$(files_in "$FAR-2")" = sub/b ]
    echo 'default = one' >>.hpcsync
    run -1 offline push
    [[ $output == *".hpcsync:4: default is set on line 3"* ]]
    printf 'default = three\nremote one = %s\n' "$FAR" >.hpcsync
    run -1 offline push one
    [[ $output == *".hpcsync:1: no line records a remote called 'three'"* ]]
}

@test "a path of the project is never tried as a host, and any other word still is" {
    printf 'Host *\n ProxyCommand sh -c "echo %%h >>%s"\nHost cedar\n' "$BATS_TEST_TMPDIR/tried" >../ssh
    git init -q . && put train.py gone.py cedar/job.sh && git add .
    printf 'results/\n*.pt\n' >.gitignore
    run -2 hpcsync push -F ../ssh train.py
    [[ $output == *"no REMOTE comes before it"* ]]
    run -2 hpcsync run -F ../ssh train.py -- true
    run -1 hpcsync push -F ../ssh cedar

    hpcsync init "$FAR" --name far
    hpcsync push
    rm gone.py
    put "$FAR"/{results/a,best.pt,logs/b,x.csv}
    for word in results best.pt logs/ '*.csv' gone.py cedar; do
        hpcsync pull -F ../ssh "$word"
    done
    [ -f results/a ]
    [ -f best.pt ]
    [ -f logs/b ]
    [ -f x.csv ]
    [ -f gone.py ]
    run -2 hpcsync watch -F ../ssh train.py
    run -1 hpcsync pull -F ../ssh narval
    [[ $output == *"a PATH of that name is ./narval"* ]]
    [ "$(sort -u ../tried | xargs)" = "cedar narval" ]
}

pull_into() {
    git init -q . && put train.py sub/keep && echo '*.tmp' >sub/.gitignore
    push
    put "$FAR"/{sub/x.tmp,runs/1/best.pt}
    echo edited >train.py
    pull --into "$FAR.all"
    [ "$(files_in "$FAR.all")" = "runs/1/best.pt sub/.gitignore sub/keep train.py" ]
    (cd sub && pull ../runs --into a/b)
    [ "$(files_in sub/a/b)" = runs/1/best.pt ]
    [ ! -e runs ]
    holds train.py edited
    echo mine >"$FAR.all/train.py" && echo theirs, >"$FAR/train.py"
    run -1 pull --into "$FAR.all"
    holds "$FAR.all/train.py" mine
}

@test "--into takes the place of the root, under the project's rules" {
    on_every_route pull_into
    run -2 pull --into host:dir
}

diff_applies() {
    put same gone 'a b' $'odd"\tname' tool
    seq 40000 >long
    printf 'a\0b' >binary
    ln -s same link
    push
    put "$FAR/slurm-1.out" new
    rm gone
    printf 'no end' >'a b'
    echo more >>$'odd"\tname'
    sed -i.bak 's/^39999$/x/' long && rm long.bak
    printf 'a\0cc' >binary
    chmod +x tool
    ln -sf new link
    run -0 --separate-stderr hpcsync diff "${REMOTE[@]}"
    [[ $output == *$'\n-39999\n+x\n'* && $output == *"Binary files a/binary and b/binary differ"* ]]
    [[ $output == *"b/tool has mode 644 there and 755 here"* && $output == *"b/link leads to new"* ]]
    [[ $output != *slurm-1* && $stderr == *"not shown: slurm-1.out (only remote)"* ]]
    local patch=$output
    run -0 --separate-stderr hpcsync diff "${REMOTE[@]}" --json slurm-1.out
    [ "$(json 'd["diff"].split("\n")[:2]')" = "['--- a/slurm-1.out', '+++ /dev/null']" ]
    grep -v '^Binary' <<<"$patch" | (cd "$FAR" && git apply)
    diff -r -x binary -x link -x slurm-1.out . "$FAR"
}

@test "diff prints a patch that makes the remote's text files equal ours" {
    on_every_route diff_applies
}

wildcards_expand() {
    : >.hpcsync
    put "$FAR"/{runs/{1,'2 b',.hidden}/best.pt,runs/1/{last.pt,deep/best.pt},'lit[1]',lit1,.git/config}
    put "$FAR.scratch/3/best.pt"
    ln -s "$FAR.scratch/3" "$FAR/runs/3"
    pull 'runs/*/best.pt' 'lit[1]'
    [ "$(files_in .)" = ".hpcsync lit[1] runs/1/best.pt runs/2 b/best.pt runs/3/best.pt" ]
    (cd runs && pull '1/**/b?st.pt')
    [ -f runs/1/deep/best.pt ]
    [ ! -e runs/1/last.pt ]
    run -1 pull '.*'
    [[ $output == *"cannot find .*"* ]]
    [ ! -e .git ]
}

@test "wildcards in a PATH match as in a shell there" {
    on_every_route wildcards_expand
}

max_size_names() {
    put small && head -c 1025 /dev/zero >large && head -c 1024 /dev/zero >exact
    touch -t 202001020304 large exact
    run -0 push -q --max-size 1K
    [[ $output == *"left out: large (1.0 kB, over --max-size)"* ]]
    [ "$(files_in "$FAR")" = "exact small" ]
    mv large "$FAR"
    run -0 --separate-stderr pull --max-size 1K --json
    [ "$(json 'd["changes"]')" = "[{'path': 'large', 'action': 'keep', 'reason': 'too-large'}]" ]
    [ ! -e large ]
}

@test "--max-size names what it leaves" {
    on_every_route max_size_names
    run -2 push --max-size huge
}

link_warnings() {
    put "$FAR/runs/1/best.pt"
    ln -s "$FAR/runs/1" "$FAR/latest"
    ln -s /nowhere/else "$FAR/out"
    run -0 --separate-stderr pull --json
    run -0 json '{w["path"]: w["message"] for w in d["warnings"]}'
    [[ $output == *"latest still leads to $FAR/runs/1, not to the copy of that here, which is runs/1"* ]]
    [[ $output == *"out is a link to /nowhere/else, which did not come"* ]]
}

@test "a pull's warnings about links are true, and are in its JSON" {
    on_every_route link_warnings
}
