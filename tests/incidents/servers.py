# SPDX-License-Identifier: MIT
"""Starts Debian's servers on loopback, each with a port and a directory of its own.

As a program, it starts one server, prints "PORT PID" and leaves it running:

    read port pid < <(PYTHONPATH=CHECKOUT python3 -m tests.incidents.servers nginx PREPARED)
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

APPS = Path(__file__).parent / "apps"
POSTGRES = Path("/usr/lib/postgresql/15/bin")
JDK = Path("/usr/lib/jvm/default-java/bin")
NOBODY = 65534
LARGE_FILE_BYTES = 8 << 20

# The timeouts are long because a counting guest's clock leaps while it waits for the host's files.
NGINX_CONF = """
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr notice;
events {{ }}
http {{
    access_log {access_log};
    sendfile on;
    keepalive_requests 1000000000;
    keepalive_timeout 1d;
    client_header_timeout 1d;
    proxy_read_timeout 1d;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    upstream app {{
        server 127.0.0.1:{upstream};
        keepalive 8;
        keepalive_requests 1000000000;
        keepalive_timeout 1d;
    }}
    server {{
        listen 127.0.0.1:{port};
        listen [::1]:{port};
        listen 127.0.0.1:{tls_port} ssl;
        listen unix:{folder}/socket;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        root www;
        location = /copied {{ sendfile off; alias www/small; }}
        location /app/ {{
            proxy_pass http://app/;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
        location /shop.php {{
            include /etc/nginx/fastcgi_params;
            fastcgi_param SCRIPT_FILENAME {upstream_folder}/shop.php;
            fastcgi_pass unix:{upstream_folder}/socket;
            fastcgi_read_timeout 1d;
        }}
    }}
}}
"""

PHP_CONF = """
[global]
error_log = {folder}/log
[shop]
user = nobody
group = nogroup
listen = {folder}/socket
listen.mode = 0666
pm = static
pm.max_children = 2
php_value[session.save_path] = {folder}
"""

PGBOUNCER_CONF = """
[databases]
postgres = host=127.0.0.1 port={upstream} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_connect_timeout = 86400
client_login_timeout = 0
query_wait_timeout = 0
"""


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    folder: Path

    @property
    def second_port(self) -> int:
        """Where nginx speaks TLS, and Node.js HTTP/2."""
        return self.port + 1

    @property
    def children(self) -> list[int]:
        listing = Path(f"/proc/{self.pid}/task/{self.pid}/children")
        return [int(word) for word in listing.read_text().split()]

    @property
    def threads(self) -> dict[int, str]:
        return {int(path.parent.name): path.read_text().strip()
                for path in Path(f"/proc/{self.pid}/task").glob("*/comm")}


def _free_ports(first: int) -> int:
    """The first of two ports in a row that nothing listens on."""
    for port in range(first, first + 1000, 2):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)), \
                socket.create_server(("127.0.0.1", port + 1)):
            return port
    raise OSError(f"no port from {first} on is free")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Servers(ExitStack):
    """Leaving it ends its servers and removes their files. `prepared` is filled by prepare()."""

    def __init__(self, prepared: Path) -> None:
        super().__init__()
        self.prepared = prepared

    def folder(self, name: str) -> Path:
        path = Path(tempfile.mkdtemp(prefix=f"{name}-"))
        self.callback(shutil.rmtree, path)
        return path

    def start(self, folder: Path, ready: str, *argv: object, user: int | None = None) -> int:
        """Return the pid once the program has printed `ready`, so that its port is surely its."""
        log = folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in argv], cwd=folder, stdin=subprocess.DEVNULL, stdout=output,
                stderr=output, user=user, group=user, process_group=0)
        self.callback(_kill, process)
        while ready not in log.read_text():
            if process.poll() is not None:
                raise RuntimeError(f"{argv[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return process.pid

    def redis(self, *options: object) -> Server:
        """Also listens on `folder`/socket."""
        folder, port = self.folder("redis"), _free_ports(16379)
        # The package redis-server holds only this link, and a service that is not wanted.
        (folder / "redis-server").symlink_to("/usr/bin/redis-check-rdb")
        return Server(self.start(
            folder, "Ready to accept", folder / "redis-server", "--bind", "127.0.0.1", "--port",
            port, "--unixsocket", folder / "socket", "--save", "", *options), port, folder)

    def nginx(self, upstream: Server | None = None, access_log: Path | None = None) -> Server:
        """Serves /small (1 KiB) and /large, and passes on /app/ and /shop.php.

        Also listens on ::1 and `folder`/socket.
        """
        folder, port = self.folder("nginx"), _free_ports(18080)
        folder.chmod(0o755)
        (folder / "www").mkdir()
        (folder / "www/small").write_bytes(b"x" * 1024)
        (folder / "www/large").write_bytes(b"x" * LARGE_FILE_BYTES)
        for name in "certificate.pem", "key.pem":
            shutil.copy(self.prepared / name, folder)
        (folder / "nginx.conf").write_text(NGINX_CONF.format(
            folder=folder, port=port, tls_port=port + 1, access_log=access_log or "off",
            upstream_folder=upstream.folder if upstream else folder,
            upstream=upstream.port if upstream else port))
        return Server(self.start(folder, "start worker process ", "/usr/sbin/nginx", "-p", folder,
                                 "-e", "stderr", "-c", "nginx.conf"), port, folder)

    def postgres(self, wal: Path | None = None) -> Server:
        """The user and the database are postgres, with the tables of `pgbench -S`. Needs root."""
        folder, port = self.folder("postgres"), _free_ports(15432)
        os.chown(folder, NOBODY, NOBODY)
        subprocess.run(["tar", "-C", folder, "-xf", self.prepared / "postgres.tar"], check=True)
        if wal:
            subprocess.run(["mv", folder / "data/pg_wal", wal], check=True)
            (folder / "data/pg_wal").symlink_to(wal)
        settings = {"listen_addresses": "127.0.0.1", "port": port, "jit": "off",
                    "unix_socket_directories": folder, "shared_buffers": "32MB",
                    "autovacuum": "off", "checkpoint_timeout": "1d", "wal_sender_timeout": 0,
                    "authentication_timeout": 600, "dynamic_shared_memory_type": "mmap"}
        return Server(self.start(
            folder, "ready to accept", POSTGRES / "postgres", "-D", "data",
            *(f"--{name}={value}" for name, value in settings.items()), user=NOBODY), port, folder)

    def pgbouncer(self, postgres: Server) -> Server:
        folder, port = self.folder("pgbouncer"), _free_ports(16432)
        os.chown(folder, NOBODY, NOBODY)
        (folder / "pool.ini").write_text(PGBOUNCER_CONF.format(port=port, upstream=postgres.port))
        return Server(self.start(folder, "process up", "/usr/sbin/pgbouncer", "pool.ini",
                                 user=NOBODY), port, folder)

    def mariadb(self) -> Server:
        folder, port = self.folder("mariadb"), _free_ports(13306)
        os.chown(folder, NOBODY, NOBODY)
        return Server(self.start(
            folder, "ready for connections", "/usr/sbin/mariadbd", "--no-defaults",
            f"--datadir={folder}", f"--socket={folder}/socket", "--bind-address=127.0.0.1",
            f"--port={port}", "--skip-grant-tables", "--skip-name-resolve", "--connect-timeout=600",
            "--innodb-buffer-pool-size=16M", "--innodb-log-file-size=4M",
            "--innodb-flush-method=fsync", user=NOBODY), port, folder)

    def php(self) -> Server:
        """Two workers that listen on `folder`/socket, and not on the port."""
        folder, port = self.folder("php"), _free_ports(19000)
        os.chown(folder, NOBODY, NOBODY)
        shutil.copy(APPS / "shop.php", folder)
        (folder / "fpm.conf").write_text(PHP_CONF.format(folder=folder))
        return Server(self.start(folder, "ready to handle", "/usr/sbin/php-fpm8.2", "-n", "-F",
                                 "-y", folder / "fpm.conf"), port, folder)

    def go(self, redis: Server) -> Server:
        folder, port = self.folder("go"), _free_ports(17000)
        shutil.copy(self.prepared / "shop", folder)
        # As many threads as a server has, though the guest may have one CPU.
        return Server(self.start(folder, "listening", "env", "GOMAXPROCS=4", folder / "shop", port,
                                 redis.port), port, folder)

    def node(self, redis: Server) -> Server:
        folder, port = self.folder("node"), _free_ports(13000)
        # Its path is in the names of its functions, and so in a trace.
        script = shutil.copy(APPS / "shop.js", folder)
        return Server(self.start(folder, "listening", "/usr/bin/node", "--perf-basic-prof",
                                 "--interpreted-frames-native-stack", script, port, redis.port),
                      port, folder)

    def java(self) -> Server:
        folder, port = self.folder("java"), _free_ports(14000)
        for path in self.prepared.glob("*.class"):
            shutil.copy(path, folder)
        # Only compiled methods have names, and on one busy CPU the compiler can lag past a warm-up.
        compile_at_once = [f"-XX:CompileCommand={command}" for command in (
            "quiet", "CompileThresholdScaling,Shop::*,0.01", "BackgroundCompilation,Shop::*,false")]
        # G1 is what a server gets by default, but not on one CPU.
        return Server(self.start(
            folder, "listening", JDK / "java", "-Xms256m", "-Xmx256m", "-XX:+UseG1GC",
            "-XX:ParallelGCThreads=2", "-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer",
            "-Dsun.net.httpserver.nodelay=true", "-Dsun.net.httpserver.idleInterval=86400",
            *compile_at_once, "Shop", port), port, folder)

    def python(self) -> Server:
        folder, port = self.folder("python"), _free_ports(15000)
        return Server(self.start(folder, "listening", "/usr/bin/python3", APPS / "shop.py", port),
                      port, folder)


if __name__ == "__main__":
    server = getattr(Servers(Path(sys.argv[2])), sys.argv[1])()
    print(server.port, server.pid)
