# SPDX-License-Identifier: MIT
"""Many requests, to compare those that kutap finds with the clients' own log."""

from .clients import Http, Postgres, Redis
from .servers import LARGE_FILE_BYTES
from .stage import Task, scenario
from .stalls import SELECT

CLIENTS = 4


def count(stage, protocol, address, *request, total=1000, **options):
    """Half of the connections are older than the recording."""
    def repeat(client):
        for _ in range(total // CLIENTS):
            client(*request)

    clients = [stage.client(protocol, address, **options) for _ in range(CLIENTS)]
    for client in clients[::2]:
        client(*request)
    with stage.recording():
        for task in [Task(repeat, client) for client in clients]:
            task.result()
    if not isinstance(address, tuple):
        stage.truth.update(local=f"unix:{address}")
    else:
        stage.truth.update(local=("[{}]:{}" if ":" in address[0] else "{}:{}").format(*address))


@scenario("counts", "postgres")
def count_postgres(stage, postgres):
    count(stage, Postgres, ("127.0.0.1", postgres.port), SELECT)


@scenario("counts", "redis", modes=("light_two_cpus",), quick=("plain",))
def count_redis(stage, redis):
    count(stage, Redis, ("127.0.0.1", redis.port), "GET", "price")


@scenario("counts", "redis")
def count_unix_socket(stage, redis):
    count(stage, Redis, redis.folder / "socket", "GET", "price")


@scenario("counts", "nginx")
def count_nginx(stage, nginx):
    count(stage, Http, ("127.0.0.1", nginx.port), "/small")


@scenario("counts", "nginx")
def count_tls(stage, nginx):
    count(stage, Http, ("127.0.0.1", nginx.second_port), "/small",
          tls=nginx.folder / "certificate.pem")


@scenario("counts", "nginx")
def count_ipv6(stage, nginx):
    count(stage, Http, ("::1", nginx.port), "/small")


@scenario("counts", "nginx")
def count_connection_each(stage, nginx):
    count(stage, Http, ("127.0.0.1", nginx.port), "/small", "close")


@scenario("counts", "nginx")
def count_sendfile(stage, nginx):
    count(stage, Http, ("127.0.0.1", nginx.port), "/large", total=12)
    stage.truth.update(least_reply_bytes=LARGE_FILE_BYTES)
