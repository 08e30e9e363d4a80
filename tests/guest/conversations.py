# SPDX-License-Identifier: MIT
"""Records itself talking over each kind of stream socket, and waiting for files and a pipe.

Usage: conversations.py KUTAP_RECORD_OPTION... It prints what it did as JSON.
"""

import contextlib
import fcntl
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time

REPLY = 3000


def address(name):
    return f"[{name[0]}]:{name[1]}" if "::" in name[0] and "." not in name[0] else (
        f"{name[0].removeprefix('::ffff:')}:{name[1]}")


def listen(family, name):
    listener = socket.socket(family)
    listener.bind(name)
    listener.listen()
    return listener


def connect(kind, listener):
    name = listener.getsockname()
    if kind == "mapped":
        client, name = socket.socket(), ("127.0.0.1", name[1])
    else:
        client = socket.socket(listener.family)
    if kind == "abstract":
        client.bind("")
    client.connect(name)
    return client, listener.accept()[0]


def converse(client, server, file):
    """One request and its reply, among calls that move nothing."""
    client.send(b"0123456789")
    server.recv(10, socket.MSG_PEEK)
    server.recvmsg(10, 0, socket.MSG_PEEK)
    os.read(server.fileno(), 4)
    server.recvmsg(6)
    with contextlib.suppress(BlockingIOError):
        server.recv(1, socket.MSG_DONTWAIT)
    os.sendfile(server.fileno(), file.fileno(), 0, REPLY)
    client.recv(REPLY, socket.MSG_WAITALL)


def describe(kind, is_old, client, server):
    if client.family == socket.AF_UNIX:
        name = os.fsdecode(server.getsockname()).replace("\0", "@")
        return {"kind": kind, "old": is_old, "path": name}
    return {"kind": kind, "old": is_old, "client": address(client.getsockname()),
            "server": address(server.getsockname())}


def wait_for_lock(fd, path, seconds):
    with open(path) as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        timer = threading.Timer(seconds, fcntl.flock, (holder, fcntl.LOCK_UN))
        timer.start()
        fcntl.flock(fd, fcntl.LOCK_EX)
        fcntl.flock(fd, fcntl.LOCK_UN)
        timer.join()


def wait_for_files(folder):
    """One descriptor is two files in turn, so a name that outlived its file would show."""
    files = []
    fd = os.open(os.devnull, os.O_RDONLY)
    for name in ("first", "second"):
        path = f"{folder}/{name}"
        os.dup2(os.open(path, os.O_CREAT), fd)
        for seconds in (0.03, 1, 0.2):
            wait_for_lock(fd, path, seconds)
        status = os.stat(path)
        files.append({"name": path, "inode": str(status.st_ino),
                      "device": f"{os.major(status.st_dev)}:{os.minor(status.st_dev)}"})
    out, into = os.pipe()
    threading.Timer(1, os.write, (into, b"x")).start()
    os.read(out, 1)
    return {"files": files, "pipe": str(os.fstat(out).st_ino)}


def main(folder):
    listeners = {
        "tcp4": listen(socket.AF_INET, ("127.0.0.1", 0)),
        "tcp6": listen(socket.AF_INET6, ("::1", 0)),
        "mapped": listen(socket.AF_INET6, ("::ffff:127.0.0.1", 0)),
        "unix": listen(socket.AF_UNIX, f"{folder}/socket"),
        "abstract": listen(socket.AF_UNIX, f"\0kutap-test-{os.getpid()}"),
    }
    old = {kind: connect(kind, listener) for kind, listener in listeners.items()}
    old["pair"] = socket.socketpair()
    early_client, early_server = connect("tcp4", listeners["tcp4"])
    early = threading.Thread(target=early_server.recv, args=(100,))
    early.start()
    reply = tempfile.TemporaryFile(dir=folder, buffering=0)
    reply.write(bytes(REPLY))
    time.sleep(0.1)

    recorder = subprocess.Popen(
        ["kutap", "record", *sys.argv[1:], "--", "sh", "-c", "echo; read _; :"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    recorder.stdout.readline()
    links = []
    for kind, (client, server) in old.items():
        converse(client, server, reply)
        links.append(describe(kind, True, client, server))
    for kind, listener in listeners.items():
        client, server = connect(kind, listener)
        converse(client, server, reply)
        links.append(describe(kind, False, client, server))
        client.close()
        server.recv(1)
        server.close()
    early_client.send(b"early")
    early.join()
    truth = {"pid": os.getpid(), "links": links, "early_tid": early.native_id,
             "namespace": os.stat("/proc/self/ns/net").st_ino, **wait_for_files(folder)}
    recorder.communicate(b"\n")
    print(json.dumps(truth))
    return recorder.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(temporary))
