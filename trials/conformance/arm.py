"""Unpacks a Debian 12 for Arm, for a guest to boot. Nothing is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

TARGET = "aarch64-unknown-linux-gnu"
PACKAGES = (
    "linux-image-arm64,busybox-static,bash,bsdutils,coreutils,dash,diffutils,findutils,gawk,gcc,"
    "git,grep,gzip,libc-bin,libc6-dev,make,perl-base,procps,python3,sed,strace,tar,util-linux"
)

# What the packages' own scripts would have made.
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\n",
    "etc/group": "root:x:0:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
    "etc/shadow": "root:*:::::::\n",
}
LINKS = {"usr/bin/awk": "gawk", "usr/bin/cc": "gcc"}


def unpack_packages(cache: Path) -> Path:
    unpacked, partial = cache / "arm", cache / "arm-partial"
    if unpacked.exists():
        return unpacked
    if not all(map(shutil.which, ("mmdebstrap", "qemu-system-aarch64"))):
        sys.exit("install Debian's mmdebstrap, qemu-system-arm and gcc-aarch64-linux-gnu")
    cache.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(partial, ignore_errors=True)
    extract = ["mmdebstrap", "--variant=extract", "--arch=arm64", f"--include={PACKAGES}"]
    subprocess.run([*extract, "bookworm", partial], check=True)
    # The guest is given only /usr.
    subprocess.run(["cp", "-al", "bin", "lib", "sbin", "usr"], cwd=partial, check=True)
    for name, text in FILES.items():
        (partial / name).write_text(text)
    (partial / "etc/shadow").chmod(0o600)
    for name, target in LINKS.items():
        (partial / name).symlink_to(target)
    library = partial / "usr/lib/python3.11"
    subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", library], check=True)
    return partial.rename(unpacked)
