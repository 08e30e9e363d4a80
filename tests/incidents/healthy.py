# SPDX-License-Identifier: MIT
"""Servers that keep nobody waiting, though some of their conversations look as if they did."""

import signal
import time

from .clients import Http, Http2, Postgres, Redis
from .servers import POSTGRES, Servers
from .stage import Task, read_mapped_files, scenario
from .stalls import CHAIN, SELECT, UPDATE


def serve(stage, protocol, server, *request):
    """The steady load, beside a connection that is idle for long between its two requests."""
    stage.load(protocol, server, *request)
    idle = stage.client(protocol, server)
    idle(*request)
    with stage.under_load():
        idle(*request)
        time.sleep(1.5)
        idle(*request)


def wait_in_blpop(stage, redis):
    """From before the recording until after it."""
    waiter = stage.client(Redis, redis)
    waiter("PING")
    waiter.send("BLPOP", "nothing", 0)


@scenario("healthy", "postgres")
def healthy_postgres(stage, postgres):
    serve(stage, Postgres, postgres, SELECT)


@scenario("healthy", "redis", quick=("plain",))
def healthy_redis(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    wait_in_blpop(stage, redis)
    idle, waiter = stage.client(Redis, redis), stage.client(Redis, redis)
    idle("PING")
    with stage.under_load():
        waiter("PING")
        waiter.send("BLPOP", "nothing", 0)
        time.sleep(1)


@scenario("healthy", "nginx")
def healthy_nginx(stage, nginx):
    serve(stage, Http, nginx, "/small")


@scenario("healthy", *CHAIN)
def healthy_chain(stage, redis, node, nginx):
    wait_in_blpop(stage, redis)
    serve(stage, Http, nginx, "/app/visit")


@scenario("healthy", "java")
def healthy_java(stage, java):
    serve(stage, Http, java, "/synchronized/0")


@scenario("healthy", "python", quick=("plain",))
def healthy_python(stage, python):
    serve(stage, Http, python, "/hello")


def saturate(stage, ready, *benchmark):
    with Servers(stage.servers.prepared) as others:
        read_mapped_files(others.start(others.folder("benchmark"), ready, *benchmark))
        with stage.recording():
            time.sleep(1.5)


@scenario("saturated", "redis")
def saturated_redis(stage, redis):
    saturate(stage, "rps=", "redis-benchmark", "-p", redis.port, "-c", 200, "-t", "get",
             "-n", 10**9)


@scenario("saturated", "postgres")
def saturated_postgres(stage, postgres):
    saturate(stage, "progress:", POSTGRES / "pgbench", "-nS", "-c", 32, "-T", 86400, "-P", 1,
             "-h", "127.0.0.1", "-p", postgres.port, "-U", "postgres", "postgres")


@scenario("unclear", *CHAIN)
def http2(stage, redis, node, nginx):
    """A slow stream is overtaken by many fast ones; then by one, after which all is quiet."""
    stage.load(Http, node, "/hello")
    client = stage.client(Http2, ("127.0.0.1", node.second_port))
    for path in ["/hello", "/poll/1"] * 30:
        client(path)
    with stage.under_load():
        for fast_streams in 8, 1:
            for _ in range(10):
                client("/hello")
                time.sleep(0.05)
            slow = Task(client, "/poll/1000")
            for _ in range(fast_streams):
                time.sleep(0.1)
                client("/hello")
            slow.result()


@scenario("unclear", "redis")
def pipelining(stage, redis):
    """Commands arrive while the one before is under way. Their replies are read a second later."""
    stage.load(Redis, redis, "GET", "price")
    client = stage.client(Redis, redis)
    client("DEBUG", "SLEEP", 0.002)
    with stage.under_load():
        for _ in range(20):
            for _ in range(3):
                client.send("DEBUG", "SLEEP", 0.002)
                time.sleep(0.001)
            time.sleep(0.05)
        for _ in range(20 * 3):
            client.receive()


def long_polls(stage, poller, poll, publisher, publish):
    """One poll is ended by another client, one by its timeout, and one by that client again."""
    def poll_once(is_published):
        waiting = Task(poller, *poll)
        if is_published:
            time.sleep(1)
            publisher(*publish)
        waiting.result()

    poll_once(True)
    poll_once(False)
    with stage.under_load():
        for is_published in True, False, True:
            poll_once(is_published)
    stage.truth.update(patient=poller.name)


@scenario("unclear", "redis", quick=("plain",))
def long_poll_redis(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    long_polls(stage, stage.client(Redis, redis), ("BLPOP", "jobs", 1.5),
               stage.client(Redis, redis), ("LPUSH", "jobs", "job"))


def long_polls_by_http(stage, server):
    stage.load(Http, server, "/hello")
    long_polls(stage, stage.client(Http, server), ("/poll/1500",),
               stage.client(Http, server), ("/publish",))


@scenario("unclear", *CHAIN)
def long_poll_node(stage, redis, node, nginx):
    long_polls_by_http(stage, node)


@scenario("unclear", "python")
def long_poll_python(stage, python):
    long_polls_by_http(stage, python)


@scenario("unclear", "redis", "go", modes=("two_cpus",))
def long_poll_go(stage, redis, go):
    long_polls_by_http(stage, go)


def write_now_and_then(writer, *request):
    for pause_s in 0.1, 0.1, 1.3, 0.1, 0.1, 0.1, 1.3:
        writer(*request)
        time.sleep(pause_s)


@scenario("unclear", "redis")
def redis_replica(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    writer = stage.client(Redis, redis)
    writer("CONFIG", "SET", "repl-diskless-sync-delay", 0, "repl-timeout", 86400)
    stage.enter_context(Servers(stage.servers.prepared)).redis(
        "--replicaof", "127.0.0.1", redis.port, "--repl-timeout", 86400)
    writer("INCR", "visits")
    writer("WAIT", 1, 0)
    with stage.under_load():
        write_now_and_then(writer, "INCR", "visits")


@scenario("unclear", "postgres")
def postgres_wal_stream(stage, postgres):
    stage.load(Postgres, postgres, SELECT)
    writer = stage.client(Postgres, postgres)
    others = stage.enter_context(Servers(stage.servers.prepared))
    folder = others.folder("wal")
    read_mapped_files(others.start(
        folder, "starting log streaming", POSTGRES / "pg_receivewal", "--verbose", "--directory=.",
        "--status-interval=1", "--host=127.0.0.1", f"--port={postgres.port}", "-U", "postgres"))
    write_now_and_then(writer, UPDATE)
    with stage.under_load():
        write_now_and_then(writer, UPDATE)


@scenario("unclear", "redis")
def publish_subscribe(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    subscriber, publisher = stage.client(Redis, redis), stage.client(Redis, redis)
    publisher("PUBLISH", "news", "item")
    with stage.under_load():
        subscriber("SUBSCRIBE", "news")
        reading = Task(lambda: [subscriber.receive() for _ in range(7)])
        time.sleep(1)
        write_now_and_then(publisher, "PUBLISH", "news", "item")
        reading.result()


@scenario("lossy", "redis")
def lost_events(stage, redis):
    """The recorder is stopped, so a burst fills its small ring and a second goes unrecorded."""
    stage.load(Redis, redis, "GET", "price")
    client = stage.client(Redis, redis)
    client("PING")
    with stage.under_load("--buffer", "256K"):
        stage.recorder.send_signal(signal.SIGSTOP)
        for _ in range(3000):
            client("PING")
        time.sleep(1)
        stage.recorder.send_signal(signal.SIGCONT)
        time.sleep(1)
        client("PING")


@scenario("unclear", "redis")
def older_connections(stage, redis):
    """One request was sent before the recording, and another half sent."""
    stage.load(Redis, redis, "GET", "price")
    waiter, slow_writer, publisher = (stage.client(Redis, redis) for _ in range(3))
    for client in waiter, slow_writer, publisher:
        client("PING")
    waiter.send("BLPOP", "jobs", 0)
    slow_writer.socket.sendall(b"GET pr")
    time.sleep(0.1)
    with stage.under_load():
        slow_writer.socket.sendall(b"ice\r\n")
        slow_writer.receive()
        publisher("LPUSH", "jobs", "job")
        waiter.receive()
