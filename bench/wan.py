"""A laptop and a cluster in network namespaces of their own, with a slow link and a real sshd."""

from __future__ import annotations

import getpass
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Setting, Words, compile_helper, empty, require, require_root, run

LAPTOP, CLUSTER = "192.0.2.1", "192.0.2.2"  # they exist only inside the two namespaces


@dataclass
class Wan:
    folder: Path
    namespace: str  # the laptop's
    link_pid: int
    mbit_per_s: int

    @property
    def config(self) -> Path:
        """For `ssh -F`. `sunbird` logs in afresh; `sunbird-master` shares one login."""
        return self.folder / "ssh_config"

    def on_laptop(self, command: Words) -> Words:
        state = f"XDG_STATE_HOME={self.folder / 'state'}"
        return ["nsenter", f"--net=/run/netns/{self.namespace}", "env", state, *command]

    def wire_bytes(self) -> int:
        """Both directions, headers included."""
        lines = Path(f"/proc/{self.link_pid}/net/dev").read_text().splitlines()
        counters = next(line for line in lines if "near:" in line).split(":")[1].split()
        return int(counters[0]) + int(counters[8])


def write_ssh_files(folder: Path) -> None:
    for key in ("host_key", "user_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known_hosts").write_text(f"{CLUSTER} {(folder / 'host_key.pub').read_text()}")
    (folder / "home").mkdir()
    (folder / "sshd_config").write_text(
        f"""ListenAddress {CLUSTER}
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/user_key.pub
        SetEnv HOME={folder}/home
        Subsystem sftp internal-sftp
        PermitUserRC no
        StrictModes no
        PidFile none
        """
    )
    (folder / "ssh_config").write_text(
        f"""Host sunbird-master
        ControlMaster auto
        ControlPath /tmp/hpcstage-bench-{os.getpid()}
        ControlPersist 600
        Host sunbird sunbird-master
        HostName {CLUSTER}
        User {getpass.getuser()}
        IdentityFile {folder}/user_key
        UserKnownHostsFile {folder}/known_hosts
        """
    )


def remove_namespace(name: str) -> None:
    """Whatever still runs in it was started by the benchmark: sessions, and ssh masters."""
    for pid in run("ip", "netns", "pids", name).split():
        subprocess.run(["kill", pid], stderr=subprocess.DEVNULL, check=False)
    run("ip", "netns", "delete", name)


@contextmanager
def wan(setting: Setting, round_trip_ms: int, mbit_per_s: int) -> Iterator[Wan]:
    require_root("make network namespaces")
    require("ip", "nsenter", "/usr/sbin/sshd", "rsync")
    folder = setting.work / "wan"
    empty(folder)
    write_ssh_files(folder)
    Path("/run/sshd").mkdir(exist_ok=True)
    laptop, cluster = (f"hpcstage-{side}-{os.getpid()}" for side in ("laptop", "cluster"))

    with ExitStack() as stack:

        def start(namespace: str, *command: object) -> subprocess.Popen[bytes]:
            words = ["ip", "netns", "exec", namespace, *map(str, command)]
            process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        for namespace in (laptop, cluster):
            run("ip", "netns", "add", namespace)
            stack.callback(remove_namespace, namespace)
        link = start(
            laptop, compile_helper(setting, "link"), "near", "far", round_trip_ms, mbit_per_s
        )
        if not link.stdout or not link.stdout.readline():
            raise RuntimeError("the link did not start")
        run("ip", "-n", laptop, "link", "set", "far", "netns", cluster)
        for namespace, device, address in ((laptop, "near", LAPTOP), (cluster, "far", CLUSTER)):
            run("ip", "-n", namespace, "address", "add", f"{address}/30", "dev", device)
            run("ip", "-n", namespace, "link", "set", device, "mtu", 9000, "qlen", 10000, "up")

        sshd = start(cluster, "/usr/sbin/sshd", "-D", "-f", folder / "sshd_config")
        while not run("ip", "netns", "exec", cluster, "ss", "-Hlt"):
            if sshd.poll() is not None:
                raise RuntimeError("sshd did not start")
            time.sleep(0.02)
        yield Wan(folder, laptop, link.pid, mbit_per_s)
