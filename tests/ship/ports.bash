# Sourced by each check in ports/, which ./setup runs in an empty folder as `CHECK TARBALL`.
# shellcheck disable=SC2034 # the checks use these variables
set -euo pipefail
tarball=${1:?usage: ./setup check --ports [NAME...]}
ship=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
top=${ship%/tests/ship}
cache=$(dirname "$tarball")/cache
# shellcheck source=../../tools/common.sh
source "$top/tools/common.sh"
# shellcheck source=../../tools/conda.sh
source "$top/tools/conda.sh"

# release PART: makes that part of a release in ./release.
release() {
    "$top/packaging/release" "$tarball" "$PWD/release" "$1"
}

# write_images: ./images, with train/ and test/.
write_images() {
    make -C "$(dirname "$tarball")" hpcstage examples/demo/write_images
    "$(dirname "$tarball")/examples/demo/write_images" images
}

# train_with_pip REQUIREMENT: the README's job on ./images, in a new venv that has only PyTorch.
train_with_pip() {
    local torch=$cache/torch hpcstage
    hpcstage=$(dirname "$tarball")/hpcstage
    [ -x "$torch/bin/torchrun" ] || "$(conda_program)" create --yes --prefix "$torch" \
        --override-channels --channel conda-forge python=3.11 pytorch-cpu torchvision
    "$torch/bin/python" -m venv --system-site-packages venv
    venv/bin/python -m pip install "$1"
    "$hpcstage" pack images
    mkdir scratch
    HPCSTAGE_SCRATCH=$PWD/scratch env -u PYTHONPATH -u HPCLOAD_LIBRARY \
        "$hpcstage" run images.tar.zst -- venv/bin/python "$ship/train.py" {}
}

# make_debian_root: a minimal system of this one's release, with sudo and a user `guest`, in ./root.
make_debian_root() {
    [ "$(id -u)" = 0 ] || die "this check needs root, for debootstrap"
    if [ ! -d "$cache/debian-root" ]; then
        rm -rf "$cache/debian-root.new" && mkdir -p "$cache"
        # shellcheck disable=SC1091
        unshare --mount debootstrap --variant=minbase --include=git,sudo,systemd \
            "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$cache/debian-root.new"
        mv "$cache/debian-root.new" "$cache/debian-root"
    fi
    cp -a "$cache/debian-root" root
    cp -L /etc/resolv.conf root/etc
    # A site may have added to this machine's certificates.
    local file
    for file in etc/ssl/certs/ca-certificates.crt usr/local/share/ca-certificates/site.crt; do
        install -D -m 644 "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "root/$file"
    done
    printf '127.0.0.1 localhost %s\n' "$(uname -n)" >root/etc/hosts
    chroot root useradd --create-home --shell /bin/bash --groups sudo --password '*' guest
    echo 'guest ALL=(ALL) NOPASSWD: ALL' >root/etc/sudoers.d/guest
}

# as_guest SCRIPT: runs it in ./root. Its mounts and processes are private, and end with it.
as_guest() {
    # shellcheck disable=SC2016
    unshare --mount --pid --fork --kill-child bash -ec '
        mount --bind root root
        mount -t proc proc root/proc
        mount -t sysfs -o ro sysfs root/sys
        mount -t tmpfs tmpfs root/dev/shm
        mount -t devpts -o newinstance,ptmxmode=666 devpts root/dev/pts
        mkdir -p root/outside && cd root && pivot_root . outside && umount -l /outside
        setpriv --reuid guest --regid guest --init-groups --reset-env \
            env CFLAGS="$2" HPC_JOBS="$3" bash -lec "cd; $1"' - "$1" "${CFLAGS:--O2}" "$jobs"
}

# as_aarch64 COMMAND...: aarch64 programs run under qemu, and `uname -sm` names that machine, for
# the command alone. Since Linux 6.7 a user namespace has a binfmt_misc of its own. The inner
# namespace makes the command an ordinary user, since root's sshd would need a second one.
as_aarch64() {
    local elf='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
    local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
    mkdir -p binfmt
    printf '#!/bin/sh\ncase $* in -sm) echo Linux aarch64 ;; -m) echo aarch64 ;; *) %s ;; esac\n' \
        "exec $PWD/real-uname \"\$@\"" >./uname
    cp /bin/uname real-uname
    chmod +x uname
    # shellcheck disable=SC2016
    QEMU_LD_PREFIX=$cache/sysroot-aarch64 unshare --map-root-user --mount bash -ec '
        mount -t binfmt_misc binfmt_misc binfmt
        printf %s "$1" >binfmt/register
        mount --bind uname /bin/uname
        { cat /etc/passwd && echo "guest:*:54321:54321::/:/bin/sh"; } >passwd
        mount --bind passwd /etc/passwd
        exec unshare --map-user 54321 --map-group 54321 "${@:2}"' \
        - ":aarch64:M::$elf:$mask:$(type -P qemu-aarch64):" "$@"
}
