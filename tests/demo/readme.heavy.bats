#!/usr/bin/env bats
# The lines of docs/day.md and the README, from a laptop to results. The sshd runs on the login host of
# a real Slurm, as an ordinary user who starts with an empty home and compiles nothing.

load ../support/common
load ../stage/job/cluster

# example WORDS [PAGE]: the page's block that has these words, with the cluster's folders in the home.
example() {
    awk -v words="$1" '/^```/ { if (inside && index(block, words)) { printf "%s", block; found = 1 }
                                inside = !inside; block = ""; next }
                       { block = block $0 "\n" } END { exit !found }' "$HPC_SOURCE/${2:-docs/day.md}" |
        in_home
}

in_home() {
    sed -E "s#([: ])/(project|scratch)#\1$SHARED/home/\2#"
}

# follow LINES: runs them with the test's ssh settings in place of ~/.ssh/config.
follow() {
    [ -n "$1" ]
    bash -ec "$(sed -E "s#^ssh|hpcsync (run|submit|jobs|logs|push|pull|diff|copy|install|status)#& -F '$SSH_SETTINGS'#" <<<"$1")"
}

offer_login() {
    local keys=$SHARED/keys
    SSH_SETTINGS=$keys/ssh_config
    mkdir "$keys"
    ssh-keygen -q -t ed25519 -N '' -f "$keys/host"
    ssh-keygen -q -t ed25519 -N '' -f "$keys/user"
    chown --reference="$SHARED/home" "$keys/host"
    echo "sunbird $(cat "$keys/host.pub")" >"$keys/known_hosts"
    printf '%s\n' "HostKey $keys/host" "AuthorizedKeysFile $keys/user.pub" "StrictModes no" \
        "SetEnv SLURM_CONF=$SHARED/slurm/slurm.conf" >"$keys/sshd_config"
    printf '%s\n' "User student" "IdentityFile $keys/user" "UserKnownHostsFile $keys/known_hosts" \
        "ProxyCommand $CLUSTER user $SHARED login /usr/sbin/sshd -i -f $keys/sshd_config" \
        "ControlMaster auto" "ControlPath $BATS_TEST_TMPDIR/master" >"$SSH_SETTINGS"
}

# A Python environment with NumPy, and a login that finds it and ~/.local/bin.
furnish_home() {
    # shellcheck disable=SC2016 # the student's shell expands it
    echo 'export PATH=~/.local/bin:~/env/bin:$PATH PIP_NO_INDEX=1' >"$SHARED/home/.profile"
    student /usr/bin/python3 -m venv --system-site-packages "$SHARED/home/env"
}

# In place of `./setup release wheel`, which takes minutes: ports/glibc-2.17 checks that one.
make_wheel() {
    mkdir checkout
    cp -R "$HPC_SOURCE"/{configure.ac,include,python,src} checkout
    CFLAGS=-O0 "${HPC_PYTHON:-python3}" -m pip wheel --quiet --no-index --no-deps \
        --no-build-isolation --wheel-dir build/release checkout/python
}

write_project() {
    git init -q
    echo runs/ >.gitignore
    example 'hpcstage run' | sed '1a #SBATCH --nodes=2' >job.sh
    cat >train.py <<END
import argparse
import numpy as np

parser = argparse.ArgumentParser()
for flag in ("--data", "--lr", "--out"):
    parser.add_argument(flag)
args = parser.parse_args()
mean = std = (0.5, 0.5, 0.5)
seen = np.zeros(10, int)

def train_step(images, labels):
    assert images.shape[1:] == (3, 224, 224)
    seen[:] += np.bincount(labels, minlength=10)

import hpcload  # the cluster's Python has no torch

loader = hpcload.Loader(args.data, 256, shuffle=True, normalize=(mean, std),
                        transform=hpcload.RandomResizedCrop(224, flip=True))
for images, labels in loader:
    train_step(images, labels)
print("seen", *seen)
with open(args.out + "/score", "w") as score:
    print(args.lr, "seen", *seen, file=score)
END
}

setup() {
    common_setup
    local missing
    missing=$("$CLUSTER" missing)
    [ -z "$missing" ] || skip "$missing"
    /usr/bin/python3 -c 'import numpy' || skip "python3-numpy is not installed"
    [ -x "$HPC_BUILD/hpcstage-static" ] || skip "this build has no static programs"
    SHARED=$BATS_TEST_TMPDIR/shared
    "$CLUSTER" start "$SHARED" $$ 3>&-
    offer_login
    furnish_home
}

teardown() {
    [ -n "${SHARED:-}" ] || return 0
    ssh -F "$SSH_SETTINGS" -O exit sunbird 2>/dev/null || true
    [ -n "${BATS_TEST_COMPLETED:-}" ] || cat "$SHARED"/home/scratch/me/vit/.hpcjobs/*/logs/* || true
    "$CLUSTER" stop "$SHARED"
}

@test "the working day leads from a laptop, through a sweep, to results on the laptop" {
    "$HPC_BUILD/examples/demo/write_images" imagenet
    rm -r imagenet/train && mv imagenet/test imagenet/train
    local seen=seen class
    for class in imagenet/train/*; do seen+=" $(find "$class" -type f | wc -l)"; done
    follow "$(example 'hpcsync install')" 3>&-
    make_wheel
    follow "$(example 'pip install' | grep -v 'setup release')" 3>&-

    mkdir vit && cd vit
    write_project
    [ "$(example 'hpcsync init')" = "$(example 'hpcsync init' README.md)" ]
    run -0 follow "$(example 'hpcsync init')" 3>&-
    contains "$output" "job 1: COMPLETED"
    contains "$output" "$seen"
    grep -qx "$seen" runs/first/logs/1.out
    [ "$(cat runs/first/results/1e-3/score)" = "1e-3 $seen" ]

    # The sweep takes a node for each task, and does not see the edit that is pushed after it.
    sed -i /--nodes/d job.sh
    run -0 follow "$(example --array
        echo "echo 'raise SystemExit(9)' >train.py"
        example 'hpcsync diff'
        example 'jobs --clean')" 3>&-
    contains "$output" "+raise SystemExit(9)"
    [ "$(cat runs/sweep/results/{1e-3,3e-4}/score)" = "1e-3 $seen"$'\n'"3e-4 $seen" ]
    [ "$(cat runs/sweep/logs/* | grep -cx "$seen")" = 2 ]
    [ -z "$(find "$SHARED/home/scratch" -name score)" ]
    nodes_are_clean

    # The page on logins, less what never ends or needs a site's modules.
    run -0 follow "$(sed -n 's/^    \(.*hpcsync [a-z]* sunbird\)/\1/p' "$HPC_SOURCE/docs/ssh.md" |
        grep -v 'watch\|module' | in_home)
        echo job \$job" 3>&-
    [[ ${lines[-1]} =~ ^job\ [0-9]+$ ]]
    student scancel --user=student
}
