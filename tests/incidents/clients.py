# SPDX-License-Identifier: MIT
"""Just enough of each protocol to make requests, and the clients' own log of them."""

import socket
import struct
import threading
import time


class Client:
    """One connection, opened by its first request. Each request adds an entry to `log`."""

    def __init__(self, log, address, tls=False):
        self.log, self.address, self.tls = log, address, tls
        self.socket = self.file = self.name = None

    def __call__(self, *request):
        start_ns = time.time_ns()
        if not self.socket:
            self.connect()
        reply = self.exchange(*request)
        self.log.append({"client": self.name, "start_ns": start_ns,
                         "dur_ns": time.time_ns() - start_ns})
        return reply

    def connect(self):
        if isinstance(self.address, tuple):
            is_v6 = ":" in self.address[0]
            self.socket = socket.socket(socket.AF_INET6 if is_v6 else socket.AF_INET)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.connect(self.address)
            self.name = ("[{}]:{}" if is_v6 else "{}:{}").format(*self.socket.getsockname())
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(self.address))
        if self.tls:
            import ssl  # slow to load in a guest, and seldom needed
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.tls)
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self.file = self.socket.makefile("rb")
        self.greet()

    def greet(self):
        pass

    def read(self, size):
        data = self.file.read(size)
        if len(data) < size:
            raise EOFError(f"{self.address} closed the connection")
        return data

    def close(self):
        if self.socket:
            self.file.close()
            self.socket.close()
            self.socket = None


class Redis(Client):
    def send(self, *words):
        words = [str(word).encode() for word in words]
        self.socket.sendall(b"*%d\r\n" % len(words)
                            + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))

    def receive(self):
        kind, line = self.read(1), self.file.readline()[:-2].decode()
        if kind == b"-":
            raise RuntimeError(line)
        if kind == b"+":
            return line
        if kind == b":":
            return int(line)
        if int(line) < 0:
            return None
        if kind == b"$":
            return self.read(int(line) + 2)[:-2].decode()
        return [self.receive() for _ in range(int(line))]

    def exchange(self, *words):
        self.send(*words)
        return self.receive()


class Postgres(Client):
    def greet(self):
        self.send(b"", struct.pack("!I", 3 << 16) + b"user\0postgres\0\0")
        self.receive()

    def send(self, kind, body):
        self.socket.sendall(kind + struct.pack("!I", len(body) + 4) + body)

    def receive(self):
        """The value of a result that has one column and one row."""
        value = kind = None
        while kind != b"Z":
            kind, size = struct.unpack("!cI", self.read(5))
            body = self.read(size - 4)
            if kind == b"E":
                raise RuntimeError(body)
            if kind == b"D":
                value = body[6:].decode()
        return value

    def exchange(self, query):
        self.send(b"Q", query.encode() + b"\0")
        return self.receive()


class Mysql(Client):
    PROTOCOL_41, SECURE_CONNECTION = 0x200, 0x8000
    OK, EOF, ERROR = 0, 0xfe, 0xff

    def greet(self):
        self.receive()
        self.send(1, struct.pack("<IIB23x", 1 | self.PROTOCOL_41 | self.SECURE_CONNECTION,
                                 1 << 20, 8) + b"root\0\0")
        self.receive()

    def send(self, sequence, body):
        self.socket.sendall(struct.pack("<I", sequence << 24 | len(body)) + body)

    def receive(self):
        body = self.read(int.from_bytes(self.read(4)[:3], "little"))
        if body[0] == self.ERROR:
            raise RuntimeError(body)
        return body

    def exchange(self, query):
        """The value of a result that has one column and one row."""
        self.send(0, b"\3" + query.encode())
        if self.receive()[0] == self.OK:
            return None
        for _ in "columns", "rows":
            while (body := self.receive())[0] != self.EOF:
                value = body[1:]
        return value.decode()


class Http(Client):
    def exchange(self, path, connection="keep-alive"):
        self.socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: shop\r\nConnection: {connection}\r\n\r\n".encode())
        status, size = self.file.readline(), 0
        if b" 200 " not in status:
            raise RuntimeError(f"{path}: {status}")
        while line := self.file.readline().strip():
            if line.lower().startswith(b"content-length:"):
                size = int(line.split(b":")[1])
        body = self.read(size)
        if connection == "close":
            self.close()
        return body


class Http2(Client):
    """Several threads may use it at once, after its first request."""

    DATA, HEADERS, SETTINGS = 0, 1, 4
    END_STREAM = ACK = 1
    END_HEADERS = 4

    def greet(self):
        self.lock, self.streams = threading.Lock(), {}
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(self.SETTINGS, 0, 0)
        self.reader = threading.Thread(target=self.read_frames, daemon=True)
        self.reader.start()

    def send(self, kind, flags, stream, body=b""):
        self.socket.sendall(len(body).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + body)

    def read_frames(self):
        while header := self.file.read(9):
            kind, flags, stream = struct.unpack("!BBI", header[3:])
            self.read(int.from_bytes(header[:3]))
            if kind == self.SETTINGS and not flags & self.ACK:
                self.send(self.SETTINGS, self.ACK, 0)
            elif kind == self.DATA and flags & self.END_STREAM:
                self.streams[stream].set()

    def exchange(self, path):
        # From HPACK's static table: GET, http, then :path and :authority with literal values.
        headers = b"\x82\x86\x04%c%s\x01\x04shop" % (len(path), path.encode())
        with self.lock:
            stream = 2 * len(self.streams) + 1
            self.streams[stream] = threading.Event()
            self.send(self.HEADERS, self.END_STREAM | self.END_HEADERS, stream, headers)
        self.streams[stream].wait()

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.reader.join()
        super().close()
