# SPDX-License-Identifier: MIT
"""Reads the parts of a Perfetto trace that kutap writes, and checks that they fit together."""

from collections import defaultdict, namedtuple

Ftrace = namedtuple("Ftrace", "time_ns cpu tid type fields")
Wakeup = namedtuple("Wakeup", "time_ns cpu waker_tid tid from_interrupt")
Slice = namedtuple("Slice", "track name start_ns end_ns args")

SCHED_SWITCH, SCHED_WAKING, CPU_FREQUENCY, CPU_IDLE = 4, 20, 11, 13
SOFTIRQ_ENTRY, SOFTIRQ_EXIT, IRQ_ENTRY, IRQ_EXIT = 24, 25, 36, 37
TASK_NEWTASK = 235


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value - (value >> 63 << 64), at


def _packed(data):
    at = 0
    while at < len(data):
        value, at = _varint(data, at)
        yield value


def repeated(data):
    """Each (field number, integer or bytes) of a message."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7:
            assert at + value <= len(data)
            value, at = data[at:at + value], at + value
        yield tag >> 3, value


def fields(data):
    return dict(repeated(data))


class PerfettoTrace:
    """Times count from the start. A track is a tid, a name, or (its parent, a name)."""

    def __init__(self, data):
        self.ftrace, self.slices, self.instants, self.counters = [], [], [], []
        self.wakeups, self.process_trees, self.lossy_cpus = [], [], set()
        self._tracks, self._track_events, self._running = {}, [], {}
        packets = [fields(packet) for _, packet in repeated(data)]
        clocks = dict(fields(clock).values() for _, clock in repeated(packets[0][6]))
        self._start_ns, self.start_unix_ns = clocks[6], clocks[1]
        for packet in packets:
            if 1 in packet:
                self._add_bundle(packet[1])
            elif 2 in packet:
                self.process_trees.append((packet[8] - self._start_ns, list(repeated(packet[2]))))
            elif 60 in packet:
                self._add_track(fields(packet[60]))
            elif 11 in packet:
                assert fields(packet[11])[11] in self._tracks and packet[10]
                self._track_events.append((packet[8] - self._start_ns, packet[11]))
        self._build_slices()
        self._check_cpus()

    def _add_bundle(self, bundle):
        cpu = fields(bundle)[1]
        assert cpu < 1024
        if fields(bundle).get(3):
            self.lossy_cpus.add(cpu)
        if 4 in fields(bundle):
            self._add_wakeups(cpu, fields(bundle)[4])
        for event in (fields(value) for number, value in repeated(bundle) if number == 2):
            kind, = set(event) - {1, 2, 5}
            self.ftrace.append(Ftrace(event[1] - self._start_ns, cpu, event[2], kind,
                                      fields(event[kind])))
            if kind == SCHED_SWITCH:
                self._running[cpu] = fields(event[kind])[6]

    def _add_wakeups(self, cpu, compact):
        """As Perfetto does: before the bundle's events, and with the last switch for the waker."""
        names = [value for number, value in repeated(compact) if number == 5]
        columns = (_packed(fields(compact)[number]) for number in range(7, 13))
        time_ns = -self._start_ns
        for step_ns, tid, target_cpu, priority, name, flags in zip(*columns, strict=True):
            time_ns += step_ns
            self.wakeups.append(Wakeup(time_ns, cpu, self._running[cpu], tid, bool(flags & 0x18)))
            self.ftrace.append(Ftrace(time_ns, cpu, self._running[cpu], SCHED_WAKING,
                                      {1: names[name], 2: tid, 3: priority, 5: target_cpu}))

    def _add_track(self, track):
        name = fields(track[4])[2] if 4 in track else track[2].decode()
        self._tracks[track[1]] = (self._tracks[track[5]], name) if 5 in track else name

    def _build_slices(self):
        stacks = defaultdict(list)
        for time_ns, data in sorted(self._track_events, key=lambda event: event[0]):
            event = fields(data)
            notes = [fields(value) for number, value in repeated(data) if number == 4]
            args = {note.pop(10).decode(): note.popitem()[1] for note in notes}
            track, name = self._tracks[event[11]], event.get(23, b"").decode()
            if event[9] == 1:
                stacks[event[11]].append((name, time_ns, args))
            elif event[9] == 2:
                name, start_ns, first_args = stacks[event[11]].pop()
                self.slices.append(Slice(track, name, start_ns, time_ns, first_args | args))
            elif event[9] == 3:
                self.instants.append((track, name, time_ns))
            else:
                self.counters.append((track, time_ns, event[30]))
        assert not any(stacks.values())

    def _check_cpus(self):
        now, running, depth = defaultdict(int), defaultdict(int), defaultdict(int)
        for event in self.ftrace:
            assert event.time_ns >= now[event.cpu]
            now[event.cpu] = event.time_ns
            if event.type == SCHED_SWITCH:
                assert event.fields[2] == running[event.cpu]
                running[event.cpu] = event.fields[6]
            elif event.type in (SOFTIRQ_ENTRY, SOFTIRQ_EXIT, IRQ_ENTRY, IRQ_EXIT):
                assert depth[event.cpu, event.type // 2] == event.type % 2
                depth[event.cpu, event.type // 2] ^= 1
        assert not any(running.values()) and not any(depth.values())

    def of_type(self, kind):
        return [event for event in self.ftrace if event.type == kind]
