"""Boots Debian 12's kernel under software emulation, with no network device.

The guest sees a system's /usr and /etc, read-only. All that it can write is a scratch disk.
"""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# For the disk and the shared folders, then those that the kernel would load on demand.
MODULES = [
    *["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p"],
    *["overlay", "unix_diag", "tcp_diag", "udp_diag"],
]
SHARED = ["usr", "etc"]

# With `norandmaps`, qemu translates each program once, and not again whenever it starts.
FOR_SPEED = "mitigations=off norandmaps init_on_alloc=0 audit=0"

# `pivot_root` does not work on an initramfs, so the guest moves to its disk.
INIT = """#!/busybox sh
set -e
for module in {modules}; do /busybox insmod "/$module.ko"; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /disk
for name in {shared}; do
    /busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 "$name" "/disk/$name"
done
/busybox mount --move /dev /disk/dev
exec /busybox switch_root /disk /bin/sh /start
"""

START = """export PATH=/usr/local/bin:/usr/bin:/bin HOME=/root
export PINFOLD_TEST_RACE_ROUNDS=100
/busybox mkdir /dev/pts /dev/shm
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t devpts pts /dev/pts
/busybox mount -t tmpfs shm /dev/shm
/busybox ln -s /proc/self/fd /dev/fd
/busybox ln -s fd/0 /dev/stdin
/busybox ln -s fd/1 /dev/stdout
/busybox ln -s fd/2 /dev/stderr
/busybox ip link set lo up
{command} </dev/null 2>&1 | cat
/busybox poweroff -f
"""


@dataclass
class Machine:
    """A kind of guest."""

    qemu: list[str]
    console: str
    # Where its kernel and busybox are, and where its /usr and /etc.
    unpacked: Path
    system: Path


def x86(cache: Path) -> Machine:
    return Machine(["qemu-system-x86_64"], "ttyS0", unpack_packages(cache), Path("/"))


def aarch64(unpacked: Path) -> Machine:
    words = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"]
    return Machine(words, "ttyAMA0", unpacked, unpacked)


def unpack_packages(cache: Path) -> Path:
    """Downloads the kernel and a static shell, once. Neither is installed."""
    if shutil.which("qemu-system-x86_64") is None:
        sys.exit("qemu is not installed: its Debian package is qemu-system-x86")
    unpacked = cache / "unpacked"
    if unpacked.exists():
        return unpacked
    cache.mkdir(parents=True, exist_ok=True)
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    kernel = re.search(r"linux-image-6\.1\.\S+", depends)
    if kernel is None:
        sys.exit("apt offers no 6.1 kernel: run this on Debian 12, after `apt-get update`")
    subprocess.run(["apt-get", "download", kernel[0], "busybox-static"], cwd=cache, check=True)
    for package in cache.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, cache / "partial"], check=True)
        package.unlink()
    return (cache / "partial").rename(unpacked)


def make_initramfs(unpacked: Path, scratch: Path) -> Path:
    tree = scratch / "initramfs"
    for folder in ["dev", "disk"]:
        (tree / folder).mkdir(parents=True)
    available = {path.stem.replace("-", "_"): path for path in (unpacked / "lib").rglob("*.ko")}
    order: list[str] = []

    def add(name: str) -> None:
        if name and name not in order:
            content = available[name].read_bytes()
            for depends in re.findall(rb"\0depends=([^\0]*)", content):
                for other in depends.decode().replace("-", "_").split(","):
                    add(other)
            (tree / f"{name}.ko").write_bytes(content)
            order.append(name)

    for name in MODULES:
        add(name)
    busybox = unpacked / "bin/busybox"
    shutil.copy(busybox, tree)
    (tree / "init").write_text(INIT.format(modules=" ".join(order), shared=" ".join(SHARED)))
    (tree / "init").chmod(0o755)
    names = "\n".join(path.name for path in tree.iterdir()).encode()
    archive = scratch / "initramfs.cpio"
    pack: list[str | Path] = ["cpio", "--quiet", "-o", "-H", "newc"]
    archive.write_bytes(subprocess.check_output(pack, cwd=tree, input=names))
    return archive


def make_disk(unpacked: Path, scratch: Path, programs: Path, command: list[str]) -> Path:
    tree = scratch / "disk"
    for folder in [*SHARED, "dev", "proc", "root", "run", "sys", "tmp", "var/tmp"]:
        (tree / folder).mkdir(parents=True)
    for folder in ["tmp", "var/tmp"]:
        (tree / folder).chmod(0o1777)
    for link in ["bin", "lib", "lib64", "sbin"]:
        (tree / link).symlink_to(f"usr/{link}")
    shutil.copy(unpacked / "bin/busybox", tree)
    shutil.copytree(programs, tree / programs.relative_to("/"))
    (tree / "start").write_text(START.format(command=shlex.join(command)))
    disk = scratch / "disk.img"
    subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-d", tree, disk, "2G"], check=True)
    return disk


def in_guest(command: list[str], programs: Path, machine: Machine, scratch: Path) -> list[str]:
    """A command line that runs `command` in the guest, which has a copy of `programs`."""
    unpacked = machine.unpacked
    disk = make_disk(unpacked, scratch, programs, command)
    words = [*machine.qemu, "-nodefaults", "-no-reboot", "-display", "none"]
    words += ["-accel", "tcg", "-smp", "1", "-m", "2G", "-nic", "none", "-serial", "stdio"]
    words += ["-kernel", str(next(unpacked.glob("boot/vmlinuz-*")))]
    words += ["-initrd", str(make_initramfs(unpacked, scratch))]
    words += ["-append", f"console={machine.console} quiet loglevel=1 panic=-1 {FOR_SPEED}"]
    words += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
    for name in SHARED:
        options = "security_model=none,readonly=on,multidevs=remap"
        words += ["-virtfs", f"local,path={machine.system / name},mount_tag={name},{options}"]
    return words
