#!/usr/bin/env bats
# What a sync leaves at home, and what it says of that. git is the judge wherever it has a view.
# shellcheck disable=SC2030,SC2031 # each test, with its helpers, has an $output of its own
load sync

commit_all() {
    git add -A
    git commit -qm change
}

# git_files FOLDER: what git tracks or would add there, with the folder's name before each.
git_files() {
    git -C "$1" ls-files -co --exclude-standard | sed "s,^,$1/,; s,^\./,,"
}

one_line() {
    LC_ALL=C sort | xargs
}

# make_library FOLDER: a repository that tracks a file which it ignores.
make_library() {
    put "$1"/{model.py,config.json,lib/ops.py}
    echo '*.json' >"$1/.gitignore"
    git init -q "$1"
    git -C "$1" add -f .
    git -C "$1" commit -qm one
}

add_submodule() {
    make_library "$PWD.up"
    git -c protocol.file.allow=always submodule -q add -f "$PWD.up" "$1"
}

global_rules() {
    git init -q
    put a.py .env notes.txt keep.txt "$FAR/job.txt" "$FAR/result"
    mkdir -p "$XDG_CONFIG_HOME/git"
    printf '%s\n' .env '*.txt' >"$XDG_CONFIG_HOME/git/ignore"
    echo '!keep.txt' >.gitignore
    push
    pull
    [ "$(files_in "$FAR")" = ".gitignore a.py job.txt keep.txt result" ]
    [ "$(hpcsync ls | one_line)" = "$(git_files . | one_line)" ]
    [ ! -e job.txt ]
}

@test "git's global ignore file holds at both ends, below the project's own" {
    on_every_route global_rules
    contains "$(hpcsync check-ignore .env)" "git/ignore:1: .env"
}

@test "core.excludesFile takes its place, also outside a repository" {
    put a.py .env icon/a.png $'Icon\r'
    # shellcheck disable=SC2088 # git expands it
    git config --global core.excludesFile '~/ignore'
    printf '.env\nIcon\r\r\n' >~/ignore
    [ "$(hpcsync ls | xargs)" = "a.py icon/a.png" ]
    git init -q
    git config core.ignoreCase true
    [ "$(hpcsync ls | xargs)" = "a.py icon/a.png" ]
}

folded_case() {
    git init -q
    git config core.ignoreCase true
    put a.py .ENV sub/BIG.Dat sub/small.DAT Kept.PT "$FAR/Out.pT"
    printf '%s\n' .env '*.pt' >.gitignore
    printf '%s\n' '*.d[A-C]T' '!Small.*' >sub/.gitignore
    git add -f Kept.PT
    push
    pull
    [ "$(files_in "$FAR")" = ".gitignore Kept.PT Out.pT a.py sub/.gitignore sub/small.DAT" ]
    [ "$(hpcsync ls | one_line)" = "$(git_files . | one_line)" ]
    [ ! -e Out.pT ]
}

@test "under core.ignoreCase, rules and tracked names match in either case" {
    on_every_route folded_case
    mv Kept.PT kept.pt
    contains "$(hpcsync check-ignore kept.pt)" "tracked by git"
}

@test "an ignore file that is a link holds, and a pull does not make one" {
    put a.py .env "$FAR/sub/result"
    echo .env >../rules
    ln -s ../rules .gitignore
    ln -s /etc/passwd "$FAR/sub/.gitignore"
    ln -s /etc/passwd "$FAR/.hpcignore"
    [ "$(hpcsync ls | xargs)" = ".gitignore a.py" ]
    run -0 pull
    contains "$output" "not pulled: .hpcignore is a link"
    [ "$(files_in .)" = ".env .gitignore a.py sub/result" ]
}

inner_repositories() {
    git init -q
    printf '%s\n' lib/ .env vendor/ >.gitignore
    add_submodule vendor/sub
    commit_all
    git clone -q "$PWD.up" clone
    git -C clone worktree add -q ../tree
    echo private >>clone/.git/info/exclude
    put {clone,tree}/{junk.json,private,.env,new.py} vendor/sub/junk.json "$FAR/clone/out.json"
    push
    local expected
    expected=$({
        git_files clone && git_files tree && git_files vendor/sub
        printf '%s\n' .gitignore .gitmodules clone/out.json
    } | grep -v '\.env' | one_line)
    [ "$(files_in "$FAR")" = "$expected" ]
    contains "$expected" "tree/config.json tree/lib/ops.py"

    echo edited >"$FAR/clone/config.json"
    touch -t 202101020304 "$FAR/clone/config.json"
    git -C tree rm -q config.json
    pull
    holds clone/config.json edited
    [ ! -e clone/out.json ]
    push
    [ ! -e "$FAR/tree/config.json" ]
}

@test "an inner clone, work tree or submodule sends what it tracks, and keeps what it ignores" {
    on_every_route inner_repositories
}

@test "a hook's variables do not confuse one repository with another" {
    git init -q
    make_library clone
    contains "$(GIT_DIR=$PWD/.git GIT_INDEX_FILE=.git/other hpcsync ls)" clone/config.json
}

@test "a .git that leads nowhere is a plain folder's, and no program of a repository is run" {
    put copied/a.py empty/b.py
    echo 'gitdir: ../gone' >copied/.git
    mkdir empty/.git
    make_library clone
    git -C clone config core.fsmonitor "touch $PWD/ran; false"
    run -0 hpcsync ls
    contains "$output" $'copied/a.py\nempty/b.py'
    [ ! -e ran ]
}

@test "if git fails, nothing is sent" {
    git init -q
    echo .env >.gitignore
    put exp/a.py exp/.env
    commit_all
    GIT_TEST_ASSUME_DIFFERENT_OWNER=1 run -1 push -C exp
    contains "$output" "dubious ownership"
    contains "$output" "git config --global --add safe.directory"
    make_library exp/clone
    echo damaged >exp/clone/.git/index
    run -1 push -C exp
    contains "$output" "cannot ask git what it tracks and ignores in $(pwd -P)/exp/clone"
    run -1 hpcsync check-ignore exp/clone/model.py
    run -1 env PATH="$HPC_BUILD" hpcsync ls
    contains "$output" "cannot start git"
    [ ! -e "$FAR" ]
    run -0 push -C exp --no-ignore --exclude .env --exclude .git
    [ -e "$FAR/a.py" ]
}

held_back() {
    git init -q
    printf '%s\n' .env '*.log' cache/ logs/ '*.pt' >.gitignore
    echo '*.pt' >.rsyncignore
    put a.py .env x.log sub/y.log cache/deep/z tracked.log old.log w.pt
    mkdir "$FAR"
    cp -p old.log "$FAR" # as rsync left it
    git add -f tracked.log
    git commit -qm one
    mkdir logs
    run -1 push
    contains "$output" ".env is held back: git ignores it ('.env', .gitignore:1)"
    contains "$output" "'- /.env' to keep it here, or '+ /.env' to send it"
    contains "$output" "'- *.log' to keep it here"
    contains "$output" "'+ /cache/' to send it"
    [ "$(files_in "$FAR" | xargs -n1 | grep -v '^\.git/' | xargs)" = \
        ".gitignore .rsyncignore a.py old.log tracked.log" ]
    [ -e "$FAR/.git/logs/HEAD" ]
    [ -d "$FAR/logs" ]
    [ ! -e "$FAR/cache" ]

    printf '%s\n' '- /.env' '+ *.log' '+ /cache/' >>.rsyncignore
    push
    [ ! -e "$FAR/.env" ]
    ls "$FAR"/{x.log,sub/y.log,cache/deep/z}

    # What has been sent goes on being sent.
    printf '%s\n' '*.pt' .env >.rsyncignore
    echo more >x.log
    push
    holds "$FAR/x.log" more
}

@test "what .rsyncignore selects and git ignores is held back until one line settles it" {
    on_every_route held_back
}

@test "a broad + rule does not settle it, and the proposed line or a PATH does" {
    put src/a.py src/.env 'src/k[1].key' src/token
    printf '%s\n' .env 'k*' token >src/.gitignore
    printf '%s\n' '+ /src/***' '- *' >.rsyncignore
    run -0 hpcsync ls
    contains "$output" "unless it was sent before, src/.env is held back"
    run -0 hpcsync check-ignore src/token
    contains "$output" "src/token is held back"
    run -125 hpcsync run "$FAR" -- touch ran
    run -1 push src
    contains "$output" "at the top of .rsyncignore: '- /src/k\\[1].key'"
    [ "$(files_in "$FAR")" = "src/.gitignore src/a.py" ]
    push src/token
    printf '%s\n' '- /src/.env' '+ /src/k\[1].key' '+ /src/***' '- *' >.rsyncignore
    push
    [ "$(files_in "$FAR")" = "src/.gitignore src/a.py src/k[1].key src/token" ]
}

not_checked_out() {
    git init -q
    put a/1 a/2 b/deep/3 {1..9}
    add_submodule sub
    commit_all
    push
    local before
    before=$(files_in "$FAR")
    git submodule -q deinit sub
    git sparse-checkout set a
    [ ! -e b ]
    run -0 push --delete
    contains "$output" "up to date"
    pull
    [ "$(files_in "$FAR")" = "$before" ]
    [ ! -e b ]
    [ -z "$(ls -A sub)" ]

    git rm -q --sparse b/deep/3
    git rm -q sub
    push
    [ ! -e "$FAR/b" ]
    [ ! -e "$FAR/sub" ]
}

@test "a narrowed sparse checkout or a deinitialised submodule is no deletion" {
    on_every_route not_checked_out
}

@test "source code that a broad rule keeps back is named" {
    git init -q
    printf '%s\n' data/ lib/ models/ /generated/ local.py >.gitignore
    put data/x.csv src/data/__init__.py lib/pkg/__init__.py models/{old,new}.py generated/g.py local.py
    git add -f models/old.py
    for output in "$(push 2>&1)" "$(hpcsync ls 2>&1)"; do
        contains "$output" "src/data is source code that is left out by 'data/' (.gitignore:1)"
        contains "$output" "lib is source code"
        contains "$output" "models/new.py is source code"
        [ "$(grep -c 'is source code' <<<"$output")" = 3 ]
    done
    printf '%s\n' /src/data /lib /models/new.py >.hpcignore
    run -0 push
    lacks "$output" "source code"
}

environments() {
    put train.py .venv/{pyvenv.cfg,lib/near.py} env/cartpole.py
    put "$FAR"/{result,.venv/lib/far.py,tools/conda/{conda-meta/history,bin/python}}
    put "$FAR"/env/{pyvenv.cfg,lib/x.py}
    echo pyvenv.cfg >.gitignore
    run -0 push
    contains "$output" "not pushed: .venv/ is a virtual or conda environment"
    [ ! -e "$FAR/.venv/lib/near.py" ]
    run -0 pull --delete
    contains "$output" "not pulled: tools/conda/ is a virtual or conda environment"
    contains "$output" "not pulled: env/ is"
    [ "$(files_in .)" = ".gitignore .venv/lib/near.py .venv/pyvenv.cfg env/cartpole.py result train.py" ]
    [ ! -e tools/conda ]

    # The project's own env/ shares its folder there with an environment.
    run -0 push
    contains "$output" "up to date"
    echo edited >env/cartpole.py
    push
    holds "$FAR/env/cartpole.py" edited

    pull tools/conda
    pull --delete --max-delete 9
    push --delete --max-delete 9
    ls {.,"$FAR"}/tools/conda/bin/python
}

@test "an environment stays where it was made unless it is named, and that is said" {
    on_every_route environments
    contains "$(hpcsync check-ignore .venv)" $'ignored\t.venv\tbuilt in: a virtual'
    echo '!/.venv/' >.hpcignore
    contains "$(hpcsync ls)" .venv/lib/near.py
}

caches() {
    git init -q
    echo out/ >.gitignore
    put a.py {.,"$FAR"}/{__pycache__/a.pyc,.a.py.swp,.DS_Store} '#a.py#' "$FAR"/out/{r,.r.swo}
    git add -f __pycache__
    echo other | tee "$FAR"/{__pycache__/a.pyc,.a.py.swp,.DS_Store}
    push
    pull
    pull out
    [ "$(files_in out)" = r ]
    holds "$FAR/__pycache__/a.pyc" other
    [ ! -e "$FAR/#a.py#" ]
    push '#a.py#'
    [ -e "$FAR/#a.py#" ]
}

@test "caches and swap files neither travel nor conflict" {
    on_every_route caches
}

removed_package() {
    git init -q
    echo '*.pt' >.gitignore
    put {1..9} pkg/{a.py,sub/b.py} model/c.py
    commit_all
    push
    put {.,"$FAR"}/{pkg,pkg/sub,model}/__pycache__/m.pyc "$FAR"/{pkg/.a.py.swp,model/best.pt}
    git rm -qr pkg model
    push
    [ ! -e "$FAR/pkg" ]
    ls "$FAR"/.hpctrash/*/pkg/.a.py.swp
    [ "$(files_in "$FAR/model")" = "__pycache__/m.pyc best.pt" ]
    run -0 push
    contains "$output" "up to date"
    [ ! -e "$FAR/pkg" ]
}

@test "caches keep a removed folder alive on neither side" {
    on_every_route removed_package
}

@test "watch follows the global ignore file, a new clone and a removed package" {
    git init -q
    put {1..9} pkg/a.py
    commit_all
    put .env pkg/__pycache__/a.pyc
    mkdir -p "$XDG_CONFIG_HOME/git"
    printf '%s\n' .env later >"$XDG_CONFIG_HOME/git/ignore"
    hpcsync watch "$FAR" 2>../log 3>&- &
    local pid=$!
    wait_until 20 grep -q watching ../log
    make_library ../clone
    put ../clone/junk.json later
    mv ../clone .
    wait_until 20 test -e "$FAR/clone/config.json"
    rm pkg/a.py
    wait_until 20 test ! -e "$FAR/pkg"
    [ ! -e "$FAR/later" ]
    echo .env >../ignore
    mv ../ignore "$XDG_CONFIG_HOME/git/ignore"
    wait_until 20 test -e "$FAR/later"
    kill $pid
    reap $pid
    [ ! -e "$FAR/.env" ]
    [ ! -e "$FAR/clone/junk.json" ]
}
