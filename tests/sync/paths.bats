#!/usr/bin/env bats
# What a PATH and the current folder mean, over a local folder, the agent and SFTP.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # remote shells expand; bats sets output

load sync

there() {
    hpcsync run "${REMOTE[@]}" "$@"
}

runs_in_subfolder() {
    printf '%s\n' 'persist = 0' >.hpcsync
    echo /scratch/ >.hpcignore
    mkdir -p 'exp/a b' scratch
    printf '%s\n' '#!/bin/sh' '#SBATCH -o top/%j' >job.sh
    printf '%s\n' '#!/bin/sh' '#SBATCH -o logs/%j' >'exp/a b/job.sh'
    printf '%s\n' '#!/bin/sh' 'pwd -P' >'exp/a b/sbatch'
    chmod +x 'exp/a b/sbatch'
    cd 'exp/a b' || return
    [ "$(there -- ./sbatch job.sh)" = "$FAR/exp/a b" ]
    [ "$(cd "$FAR" && find . -name logs -o -name top)" = './exp/a b/logs' ]
    [ "$(there --no-push -C ../.. -- pwd -P)" = "$FAR" ]
    cd ../../scratch || return
    run -125 there --no-push -- touch ran
    contains "$output" "cannot enter"
    contains "$output" "-C"
}

@test "run starts in the matching subfolder, and the folders of a job's logs follow" {
    on_every_route runs_in_subfolder
}

@test "run uploads no folder that is no project and was never synced" {
    put taxes.pdf data.tar
    run -125 offline run sunbird -- true
    contains "$output" "hpcsync init"
    contains "$output" "-C"
    hpcsync copy data.tar "$FAR"
    push data.tar
    push -n
    run -125 there -- true
    there --no-push -- test -f data.tar
    [ "$(files_in "$FAR")" = data.tar ]

    push
    push data.tar
    hpcsync run "$FAR.2" -- test -f taxes.pdf
    put ../other/file
    hpcsync run -C ../other "$FAR.3" -- test -f file
}

subfolder_as_remote() {
    put train.py "$FAR/results/loss.csv"
    local whole=("${REMOTE[@]}") part=("${REMOTE[@]/%$FAR/$FAR/results}")
    run -2 hpcsync pull "${part[@]}" .
    contains "$output" "name results as a PATH"
    contains "$output" "with -C"
    : >.hpcsync
    mkdir plots
    (cd plots && run -2 hpcsync pull "${part[@]}" ./)
    push
    run -2 hpcsync pull "${part[@]}" .
    run -2 hpcsync pull "${part[@]}"
    [ "$(files_in .)" = ".hpcsync train.py" ]
    hpcsync pull "${whole[@]}" .
    hpcsync pull "${part[@]}" -C .
    [ "$(files_in .)" = ".hpcsync loss.csv results/loss.csv train.py" ]
}

@test "a folder to fetch that is given as REMOTE is not spread over the project" {
    on_every_route subfolder_as_remote
}

named_pull() {
    printf '%s\n' '*.pt' 'wandb/' /data/ >.gitignore
    put "$FAR"/{top.pt,top.py,data/{set.pt,big.tar},runs/{a.pt,log,old/b.pt,old/c.pt,wandb/w}}
    pull runs/ --exclude old --exclude 'w*/' runs/old/c.pt
    [ "$(files_in .)" = ".gitignore runs/a.pt runs/log runs/old/c.pt" ]
    pull . data --exclude '*.tar'
    [ "$(files_in .)" = ".gitignore data/set.pt runs/a.pt runs/log runs/old/c.pt top.py" ]
    run -1 pull 'runs/*.ckpt'
    contains "$output" "nothing matches it"
    (cd runs && pull -C .. runs)
    [ "$(files_in runs)" = "a.pt log old/b.pt old/c.pt wandb/w" ]
}

@test "a pull brings all that is in a named folder, but for --exclude, whatever else is named" {
    on_every_route named_pull
}

@test "a push takes an ignored PATH beside the root, and a flag lifts no ignore file" {
    printf '%s\n' .env /data/ >.gitignore
    put a.py data/{set,tmp} lib/{.env,b.py} lib/deep/{.env,c.py}
    push --exclude lib lib/deep
    push --exclude lib lib
    [ "$(files_in "$FAR")" = "lib/b.py lib/deep/c.py" ]
    push . data --exclude tmp
    [ "$(files_in "$FAR")" = ".gitignore a.py data/set lib/b.py lib/deep/c.py" ]
}

named_push() {
    printf '%s\n' '*.pt' build/ /data/ >.gitignore
    put lib/{a.py,w.pt,skip.txt,build/x,__pycache__/a.pyc} data/set.pt other.pt
    run -0 push lib data --exclude skip.txt
    [ "$(files_in "$FAR")" = "data/set.pt lib/a.py" ]
    contains "$output" "not pushed: lib/w.pt (.gitignore:1: *.pt)"
    contains "$output" "not pushed: lib/build/ ("
    contains "$output" "left out 2 in what you named"
    contains "$output" "data is ignored, and goes whole"
    put "$FAR/lib/job.pt"
    run -0 hpcsync status "${REMOTE[@]}" lib
    contains "$output" "ignored there: lib/job.pt"

    push
    rm lib/a.py lib/skip.txt .gitignore
    pull . lib/a.py
    [ -f lib/a.py ]
    [ ! -e lib/skip.txt ]
}

@test "a push of a named folder keeps the rules, and says what they left out" {
    on_every_route named_push
}

link_to_scratch() {
    put train.py "$FAR.scratch"/{a.pt,sub/b}
    push
    ln -s "$FAR.scratch" "$FAR/outputs"
    run -0 pull
    contains "$output" "outputs is a link to $FAR.scratch, which did not come"
    run -0 pull -n outputs/
    contains "$output" "outputs/sub/b"
    [ -L outputs ]
    pull outputs/sub/b
    pull outputs/
    [ ! -L outputs ]
    [ "$(files_in .)" = "outputs/a.pt outputs/sub/b train.py" ]

    # Once named, the link is no conflict, and leaves nothing stale.
    put "$FAR.scratch/c" outputs/config
    pull
    push
    [ "$(files_in outputs)" = "a.pt c config sub/b" ]
    diff -r outputs "$FAR.scratch"
    [ -L "$FAR/outputs" ]
    [ -z "$(hpcsync status "${REMOTE[@]}")" ]

    echo outputs/ >.gitignore
    push
    run -0 pull
    contains "$output" "not pulled: outputs/"
    [ -z "$(hpcsync status "${REMOTE[@]}")" ]
}

@test "a named link brings the files that it leads to, after a bare pull too" {
    on_every_route link_to_scratch
}

link_made_here() {
    put train.py "$FAR.disk/set"
    ln -s "$FAR.later" outputs
    ln -s "$FAR.disk" data
    push data
    push
    put "$FAR.disk/more" "$FAR.scratch/a"
    push
    [ "$(files_in "$FAR/data")" = "more set" ]
    ln -sfn "$FAR.scratch" "$FAR/outputs"
    pull outputs
    holds outputs/a "$FAR.scratch/a"
    [ ! -e "$FAR.later" ]
}

@test "so does one that was pushed, and a link here that was named stays followed" {
    on_every_route link_made_here
}

@test "a link and an ignored folder of its name do not meet" {
    printf '%s\n' data/ runs/ >.gitignore
    put data/mine "$FAR/runs/theirs"
    ln -s /nowhere "$FAR/data"
    ln -s /nowhere runs
    push
    pull
    [ "$(files_in .)" = ".gitignore data/mine runs" ]
    [ "$(files_in "$FAR")" = ".gitignore data runs/theirs" ]
}

stray_links() {
    echo '*.pt' >.gitignore
    put w.pt lib/a.py "$FAR"/runs/{9.pt,8.pt}
    ln -s ../w.pt lib/weights
    ln -s ./a.py lib/fine
    ln -s ../../shared lib/up
    run -0 push -v
    contains "$output" "2 links lead to nothing that came with them: lib/up, lib/weights"
    contains "$output" "lib/weights is a link that leads nowhere there: name w.pt too"
    contains "$output" "lib/up is a link to ../../shared"
    for name in e d c b a; do ln -s gone "lib/$name"; done
    run -0 push -q
    [ "${#lines[@]}" = 1 ]
    contains "$output" "5 links lead to nothing that came with them: lib/a, lib/b, lib/c and 2 more"
    mv "$FAR" "$FAR.kept"
    run -0 push -q --force
    contains "$output" "7 links lead to nothing that came with them: lib/a, lib/b, lib/c and 4 more"
    mv "$FAR.kept/runs" "$FAR"

    ln -s 9.pt "$FAR/runs/last"
    ln -s 8.pt "$FAR/runs/best"
    run -0 pull -q runs/last
    contains "$output" "runs/last is a link that leads nowhere here: name runs/9.pt too"
    pull runs/8.pt
    run -0 pull -q runs/best runs/last runs/9.pt
    [ -z "$output" ]
    holds runs/last "$FAR/runs/9.pt"
}

@test "a link that arrives without what it leads to is pointed out" {
    on_every_route stray_links
}

copied_link() {
    local host=${REMOTE[2]:+sunbird:} flags=("${REMOTE[@]/#*$FAR/-v}")
    put blobs/small "$FAR/runs/9.ckpt"
    head -c 3000000 /dev/urandom >blobs/large
    mkdir snapshot
    ln -s ../blobs/{small,large} snapshot
    ln -s 9.ckpt "$FAR/runs/last.ckpt"
    hpcsync copy "${flags[@]}" snapshot/* "$host$FAR/model"
    diff -r --no-dereference blobs "$FAR/model"
    hpcsync copy "${flags[@]}" "$host$FAR/runs/last.ckpt" .
    [ ! -L last.ckpt ]
    cmp last.ckpt "$FAR/runs/9.ckpt"

    # What a link from the far side leads to here is not for the far side to choose.
    [ -n "$host" ] || return 0
    hpcsync copy "${flags[@]}" "$host$FAR/runs" .
    run -1 hpcsync copy "${flags[@]}" runs/last.ckpt "$host$FAR/model"
    contains "$output" "a link that a pull made"
}

@test "copy takes the file that a named link leads to" {
    on_every_route copied_link
}

@test "a pull whose REMOTE was forgotten does not empty an ignored folder into the root" {
    echo results/ >.gitignore
    put results/log
    run -2 hpcsync pull ./results
    contains "$output" "REMOTE comes first"
    [ ! -e log ]
}
