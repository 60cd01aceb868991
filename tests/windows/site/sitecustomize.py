"""Takes away, in every interpreter that has this folder on PYTHONPATH, what Windows lacks."""

import os
import select

# The standard library chose its Unix code by platform, and binds some of the names as it loads.
import selectors
import shutil
import signal
import socket
import subprocess
import sys

MODULES = "fcntl grp pwd resource termios"
NAMES = {
    os: "fork forkpty register_at_fork setsid setpgid killpg getuid geteuid getgid getegid chown "
    "pread pwrite set_blocking get_blocking sched_getaffinity statvfs uname mkfifo mknod symlink "
    "O_NONBLOCK O_NOFOLLOW O_DIRECTORY O_CLOEXEC WNOHANG",
    signal: "SIGKILL SIGHUP SIGALRM SIGPROF SIGCHLD SIGUSR1 SIGUSR2 setitimer pthread_sigmask",
    select: "poll epoll POLLIN POLLOUT POLLHUP",
    socket: "send_fds recv_fds",
}
# What the Linux builds of PyTorch and multiprocessing cannot do without.
kept = os.environ.get("KEPT_NAMES", "").split()

selectors.DefaultSelector = selectors.SelectSelector
shutil._use_fd_functions = False
subprocess.Popen.kill = lambda process: process.send_signal(9)
sys.modules.update(dict.fromkeys(set(MODULES.split()) - set(kept)))
for module, names in NAMES.items():
    for name in set(names.split()) - set(kept):
        vars(module).pop(name, None)
