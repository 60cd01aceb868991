"""The overlay guard among other mounts. Each test makes them in a namespace of its own."""

import shlex
import subprocess
import sys

import pytest
from launch.support import AS_ORDINARY_USER, WITH_OWN_MOUNTS, supervisor, write


def among_mounts(before, words, after="true"):
    check = shlex.join([*AS_ORDINARY_USER, *words])
    commands = f"set -e; {before}; {check} || echo failed; {after}"
    words = [*WITH_OWN_MOUNTS, "sh", "-c", commands]
    return subprocess.run(words, capture_output=True, text=True, check=True)


def test_a_working_folder_with_a_mount_beneath_it(project):
    write("small", "1")
    with open("large", "wb") as large:
        large.truncate(32 << 20)
    script = write(
        "train.py",
        """
        import errno, os
        assert (os.getuid(), os.getgid()) == (1000, 1000)
        for name in ("small", "new", "my,data/file"):
            open(name, "w").write("2")
        try:
            open("large", "w")
        except OSError as error:
            assert error.errno == errno.EROFS
        """,
    )
    mount = "mkdir my,data; mount -t tmpfs none my,data; echo 1 > my,data/file"
    done = among_mounts(mount, supervisor("overlay", script), "cat my,data/file")
    assert done.stdout == "1\n"
    assert "Read-only during the check" in done.stderr
    assert (project / "small").read_text() == "1"
    assert (project / "large").stat().st_size == 32 << 20
    assert not (project / "new").exists()


def test_a_full_scratch_disk(project, scratch, guard):
    with open("features.h5", "wb") as large:
        large.write(b"1" * (12 << 20))
    script = write("train.py", "open('features.h5', 'r+').write('2')")
    mount = f"mount -t tmpfs -o size=8m none {scratch}"
    done = among_mounts(mount, supervisor(guard, script), f"ls {scratch}")
    assert done.stdout.endswith("failed\n")
    assert "no room left" in done.stderr
    assert (project / "features.h5").read_bytes() == b"1" * (12 << 20)


def test_no_room_from_the_start(scratch):
    mount = f"mount -t tmpfs -o size=1m none {scratch}"
    done = among_mounts(mount, supervisor("auto", write("train.py", "print('ran')")))
    assert done.stdout == "failed\n"
    assert "UsageError: cannot keep the guard's copies" in done.stderr


def test_without_namespaces_auto_falls_back_and_overlay_refuses():
    script = write("train.py", "print('ran')")
    forbid = "echo 1 > /proc/sys/user/max_user_namespaces"  # of this namespace: one, for the user
    fallen_back = among_mounts(forbid, supervisor("auto", script))
    assert fallen_back.stdout == "ran\n"
    assert fallen_back.stderr.startswith("portable The overlay guard is not available")
    assert "`sysctl user.max_user_namespaces`" in fallen_back.stderr
    refused = among_mounts(forbid, supervisor("overlay", script))
    assert refused.stdout == "failed\n"
    assert "UsageError: the overlay guard is not available" in refused.stderr


def overlaid(folder, times):
    """The kernel stacks two overlays at most, and takes none as an upper layer, as with NFS."""
    commands = ["mkdir ../raw", "mount -t tmpfs none ../raw", "mkdir ../raw/0"]
    for n in range(1, times + 1):
        target = folder if n == times else f"../raw/{n}"
        layers = f"lowerdir=../raw/{n - 1},upperdir=../raw/u{n},workdir=../raw/w{n},userxattr"
        commands += [f"mkdir -p {target} ../raw/u{n} ../raw/w{n}"]
        commands += [f"mount -t overlay none -o {layers} {target}"]
    return "; ".join(commands)


WRITER = "import sys; open(sys.argv[1], 'w').write('2'); print('wrote')"


def test_scratch_that_cannot_hold_an_overlay(project, scratch):
    words = supervisor("auto", write("train.py", WRITER), "new")
    done = among_mounts(overlaid(scratch, 1), words, "ls")
    assert done.stdout == "wrote\ntrain.py\n"
    assert done.stderr.startswith("portable")
    assert f"{scratch} (overlay) cannot hold an overlay's copies; point TMPDIR" in done.stderr


@pytest.mark.parametrize("place", ["working folder", "argument"])
def test_a_folder_that_cannot_be_overlaid(project, place):
    """The user cannot write at the top of the mount, as with /home."""
    shared = project.parent / "nfs"
    mount = f"{overlaid(shared, 2)}; mkdir {shared}/me; chmod 555 {shared}"
    mount += f"; cd {shared}/me" * (place == "working folder")
    output = "new" if place == "working folder" else shared / "me/new"
    words = supervisor("auto", write(project / "train.py", WRITER), output)
    done = among_mounts(mount, words, f"ls {shared}/me")
    assert done.stdout == "wrote\n"
    assert done.stderr.startswith("portable")
    assert f"{shared}/me (overlay) cannot be overlaid" in done.stderr


def test_apparmor_is_named_as_the_reason(project):
    """With part of /proc/sys stood in for, and namespaces refused as they are after a chroot."""
    root = project.parent / "root"
    setting = f"{root}/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    code = f"import os, sys; os.chroot('{root}'); os.chdir('{project}');"
    code += "os.execvp(sys.argv[1], sys.argv[1:])"
    commands = (
        f"mkdir {root}; mount --rbind / {root}; mount -t tmpfs none {root}/proc/sys/kernel;"
        f"echo 1 > {setting};"
    )
    no_rights = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    words = [
        sys.executable,
        "-c",
        code,
        *no_rights,
        *supervisor("auto", write("a.py", WRITER), "b"),
    ]
    done = subprocess.run(
        [*WITH_OWN_MOUNTS, "sh", "-ec", commands + shlex.join(words)],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "wrote\n", done.stderr
    assert "AppArmor restricts user namespaces" in done.stderr
