"""Whatever happens to a flow, each end gets a prefix of what was sent, and EOF only after all of it."""

import collections
import os
import random
import select
import socket

import pytest

from support.flows import Counter, abort, gauge
from support.gateway import pair
from support.ports import endpoint
from support.tunnels import add_listener, export, offer
from support.waiting import wait_for

NAME_SIZE = 8


class End:
    """One end of a flow. A client's first bytes are its name, by which the server's end finds it."""

    def __init__(self, connection, name=b""):
        connection.setblocking(False)
        self.socket, self.other = connection, None
        self.sent, self.received, self.unsent = bytearray(), bytearray(), bytearray(name)
        self.finishing = self.finished = self.paused = self.got_eof = self.broken = False

    @property
    def is_over(self):
        return self.broken or (self.finished and self.got_eof)

    def move(self):
        try:
            self._write()
            self._read()
        except OSError:
            self.abort()

    def _write(self):
        try:
            while self.unsent:
                size = self.socket.send(self.unsent)
                self.sent += self.unsent[:size]
                del self.unsent[:size]
        except BlockingIOError:
            return
        if self.finishing and not self.finished:
            self.socket.shutdown(socket.SHUT_WR)
            self.finished = True

    def _read(self):
        try:
            while not self.paused and not self.got_eof:
                chunk = self.socket.recv(1 << 18)
                self.received += chunk
                self.got_eof = not chunk
        except BlockingIOError:
            pass

    def abort(self):
        self.broken = True
        abort(self.socket)


class Play:
    def __init__(self, seed, service, address, ways):
        self.random, self.service, self.address, self.ways = random.Random(seed), service, address, ways
        self.clients, self.ends = {}, []
        service.listener.setblocking(False)

    def open(self):
        name, connection = b"%08d" % len(self.clients), socket.socket()
        connection.connect_ex(endpoint(self.address))
        self.clients[name] = End(connection, name)
        self.ends.append(self.clients[name])
        return self.clients[name]

    def act(self, harms):
        live = [end for end in self.ends if not end.is_over]
        end, dice = self.random.choice(live or [None]), self.random.random()
        if len(live) < 6 or dice < 0.03:
            self.open()
        elif dice < 0.65 and not end.finishing:
            end.unsent += self.random.randbytes(self.random.choice([1, 100, 16375, 16384, 70000, 400000]))
        elif 0.65 <= dice < 0.83:
            end.paused = not end.paused
        elif 0.83 <= dice < 0.96:
            end.finishing = True
        elif harms and 0.96 <= dice < 0.995:
            end.abort()
        elif harms and dice >= 0.995:
            self.random.choice(self.ways).drop()

    def move(self):
        while self.service.has_caller():
            self.ends.append(End(self.service.listener.accept()[0]))
        live = [end for end in self.ends if not end.is_over]
        for end in live:
            end.move()
        select.select([end.socket for end in live if not (end.broken or end.paused or end.got_eof)], [], [], 0.002)
        return live

    def finish(self):
        def all_are_over():
            for _ in range(50):
                for end in self.ends:
                    end.paused, end.finishing = False, True
                if not self.move():
                    return True
            return False

        wait_for(all_are_over)

    def judge(self):
        """How the ends have fared."""
        for server in set(self.ends) - set(self.clients.values()):
            if client := self.clients.get(bytes(server.received[:NAME_SIZE])):
                assert client.other is None, "a client's bytes reached the service twice"
                client.other, server.other = server, client
            else:
                assert len(server.received) < NAME_SIZE and not server.got_eof
        for end in self.ends:
            if end.other:
                assert end.other.sent.startswith(end.received)
                assert not end.got_eof or (end.other.finished and end.received == end.other.sent)
            end.socket.close()
        return collections.Counter("reset" if end.broken else "clean" for end in self.ends)


SEEDS = [int(os.environ["SEED"])] if "SEED" in os.environ else [
    1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))]


@pytest.mark.parametrize("seed", SEEDS)
def test_each_end_gets_a_prefix_and_eof_only_after_all(gateway, east, west, relay, cleanup, seed):
    """An odd seed goes through a hub. The seed fixes the choices, and the machine their timing."""
    service, source = Counter(cleanup), gateway("hub") if seed % 2 else east
    ways = [relay(source.address) for _ in range(1 + seed % 2)]
    pair(source, west, via=ways[0])
    if source is east:
        offer(east, "web", service, west)
    else:
        pair(source, east, via=ways[1])
        offer(east, "web", service, source)
        export(source, "web", "west", "--from-peer", "east")
        wait_for(lambda: west.entries("web", "hub"))
    address = add_listener(west, "web", source.datacenter)

    for harms in (False, True):
        play = Play(seed, service, address, ways)
        for _ in range(1200 if harms else 400):
            play.act(harms)
            play.move()
        play.finish()
        fates = play.judge()
        assert fates["clean"] > 0 and (fates["reset"] > 0) == harms, fates
    for each in (east, west, source):
        wait_for(lambda: (gauge(each, "open_flows"), gauge(each, "memory_bytes")), (0, 0))
