#!/usr/bin/env bats
# The README's own lines, from a laptop to a finished job. The sshd runs on the login host of a real
# Slurm, as an ordinary user who starts with an empty home and compiles nothing.

load ../support/common
load ../stage/job/cluster

# example WORDS: the README's block that has these words, with the cluster's folders in the home.
example() {
    awk -v words="$1" '/^```/ { if (inside && index(block, words)) { printf "%s", block; found = 1 }
                                inside = !inside; block = ""; next }
                       { block = block $0 "\n" } END { exit !found }' "$HPC_SOURCE/README.md" |
        in_home
}

in_home() {
    sed -E "s#([: ])/(project|scratch)#\1$SHARED/home/\2#"
}

# follow LINES: runs them with the test's ssh settings in place of ~/.ssh/config.
follow() {
    [ -n "$1" ]
    bash -ec "$(sed -E "s#(^ssh|hpcsync (run|submit|jobs|logs|push|pull|copy|install|status)) #&-F '$SSH_SETTINGS' #" <<<"$1")"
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
    echo results/ >.gitignore
    printf '#!/bin/bash\n#SBATCH --nodes=2 --output=results/log\n%s\n' "$(example 'hpcstage run')" >job.sh
    cat >train.py <<END
import argparse
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--data")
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
    [ -n "${BATS_TEST_COMPLETED:-}" ] || cat "$SHARED"/home/scratch/me/vit/.hpcjobs/*/results/log || true
    "$CLUSTER" stop "$SHARED"
}

@test "the README's steps lead from a laptop to a finished job" {
    "$HPC_BUILD/examples/demo/write_images" imagenet
    rm -r imagenet/train && mv imagenet/test imagenet/train
    local seen=seen class
    for class in imagenet/train/*; do seen+=" $(find "$class" -type f | wc -l)"; done
    follow "$(example 'hpcstage pack')" 3>&-
    make_wheel
    follow "$(example 'pip install' | grep -v 'setup release')" 3>&-

    mkdir vit && cd vit
    write_project
    run -0 follow "$(example 'hpcsync init')" 3>&-
    contains "$output" "job 1: COMPLETED"
    contains "$output" "$seen"
    grep -qx "$seen" runs/a/results/log
    nodes_are_clean

    # The pages on hpcsync, less what never ends or needs a site's modules.
    run -0 follow "$(sed -n 's/^    \(.*hpcsync [a-z]* sunbird\)/\1/p' "$HPC_SOURCE"/docs/{hpcsync,ssh}.md |
        grep -v 'watch\|module' | in_home)
        echo job \$job" 3>&-
    contains "$output" "job 3"
    student scancel 2 3
}
