"""Makes each of the broker's calls while another thread changes what the call names.

It runs in the sandbox, in a project where `ours` is a folder and `shut` a link to one that must not change. Both hold
`file`, `folder` and a listening `socket`. It prints the calls that it saw both succeed and be refused.
"""

import contextlib
import ctypes
import errno
import json
import os
import socket
import struct
import sys
import threading

how, numbers, closed_port = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
libc = ctypes.CDLL(None, use_errno=True)
HERE, WRITE, ID = -100, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.getuid()
REFUSED = [errno.EROFS, errno.EXDEV, errno.ECONNREFUSED]

unix, tcp = socket.socket(socket.AF_UNIX), socket.create_server(("127.0.0.1", 0), backlog=4096)
unix.bind("ours/socket")
unix.listen(4096)
os.symlink("ours", "link")
os.symlink("shut", "twin")
paths = {name: ctypes.create_string_buffer(f"link/{name}".encode()) for name in ["file", "new", "folder"]}
file, new, folder = paths.values()
UNIX = struct.pack("H", socket.AF_UNIX)
served, unserved = (ctypes.create_string_buffer(UNIX + b"link/" + name, 110) for name in [b"socket", b"new"])
port = ctypes.create_string_buffer(struct.pack("H", socket.AF_INET) + bytes([0, 0, 127, 0, 0, 1]), 16)
ends = {"ours": tcp.getsockname()[1], "shut": closed_port}
held, closed = os.open("ours/file", os.O_RDONLY), os.open("shut/file", os.O_RDONLY)
opened = {"ours": os.dup(held), "shut": closed}


def change():
    while True:
        for side, number in ends.items():
            port[2:4] = struct.pack(">H", number)
            os.dup2(opened[side], held)
            if how == "memory":
                for buffer, start in [(file, 0), (new, 0), (folder, 0), (served, 2), (unserved, 2)]:
                    buffer[start : start + 4] = side.encode()
            else:
                libc.renameat2(HERE, b"link", HERE, b"twin", 2)  # swaps them
            os.sched_yield()


attribute = b"user.a", b"x", 1, 0
CALLS = {
    "open": [file, WRITE, 0o600],
    "openat": [HERE, new, WRITE, 0o600],
    "creat": [file, 0o600],
    "truncate": [file, 0],
    "mkdir": [new, 0o700],
    "mkdirat": [HERE, new, 0o700],
    "mknod": [new, 0o10600, 0],
    "mknodat": [HERE, new, 0o10600, 0],
    "symlink": [b"a", new],
    "symlinkat": [b"a", HERE, new],
    "link": [file, b"ours/new"],
    "linkat": [HERE, b"ours/file", HERE, new, 0],
    "unlink": [file],
    "unlinkat": [HERE, file, 0],
    "rmdir": [folder],
    "rename": [file, b"ours/new"],
    "renameat": [HERE, b"ours/file", HERE, new],
    "renameat2": [HERE, b"ours/folder", HERE, file, 2],
    "chmod": [file, 0o600],
    "fchmod": [held, 0o600],
    "fchmodat": [HERE, file, 0o600],
    "fchmodat2": [HERE, file, 0o600, 0],
    "chown": [file, ID, -1],
    "lchown": [file, ID, -1],
    "fchown": [held, ID, -1],
    "fchownat": [HERE, file, ID, -1, 0],
    "utime": [file, None],
    "utimes": [file, None],
    "futimesat": [HERE, file, None],
    "utimensat": [HERE, file, None, 0],
    "setxattr": [file, *attribute],
    "lsetxattr": [file, *attribute],
    "fsetxattr": [held, *attribute],
    "removexattr": [file, b"user.a"],
    "lremovexattr": [file, b"user.a"],
    "fremovexattr": [held, b"user.a"],
    "bind": [socket.AF_UNIX, unserved, 110],
    "connect": [socket.AF_UNIX, served, 110],
    "connect to a port": [socket.AF_INET, port, 16],
}


def restore():
    for name in ["file", "new", "folder"]:
        for remove in [os.unlink, os.rmdir]:
            with contextlib.suppress(OSError):
                remove(f"ours/{name}")
    os.mkdir("ours/folder")
    os.close(os.open("ours/file", WRITE))


def attempt(name, first, *rest):
    """The error of one call, or 0."""
    with contextlib.ExitStack() as stack:
        if isinstance(first, socket.AddressFamily):
            first = stack.enter_context(socket.socket(first, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)).fileno()
        arguments = [ctypes.c_long(it) if isinstance(it, int) else it for it in [numbers[name], first, *rest]]
        result = libc.syscall(*arguments)
        error = ctypes.get_errno() if result < 0 else 0
    if result > 0:
        os.close(result)
    return 0 if error in [errno.EINPROGRESS, errno.ENODATA, errno.EOPNOTSUPP] else error


sys.setswitchinterval(1e-5)
threading.Thread(target=change, daemon=True).start()
for title, arguments in CALLS.items():
    name, seen = title.split()[0], set()
    for count in range(3000 * (name in numbers)):
        restore()
        seen.add(attempt(name, *arguments))
        if count >= 20 and 0 in seen and seen.intersection(REFUSED):
            print(title)
            break
