# SPDX-License-Identifier: MIT
"""A script for mktrace with one of nearly everything, and ways to compare spans."""

from collections import Counter

REQUEST = """
fact host secret-host
fact kernel 6.12.9-secret
fact cpu_model "Secret CPU"
name cgroup 7 /secret.slice
name symbol 0x5566778899 secret_function scope=100
header utc_offset_s=3600
thread api 100 name=secret-api process=secret-server cgroup=7
thread db 200 name=secret-db
thread worker 9 name=kworker/secret +kernel
0      0 run api
0      1 run idle
2us    0 mark secret-step 5
4us    0 rpc begin 77 SecretMethod
6us    0 syscall_enter write 0x4242
8us    0 wakeup db 1
10us   0 syscall_exit write 100000
12us   0 syscall_enter read 3
14us   0 switch worker sleeping
16us   0 switch idle parked
17us   0 idle_enter 1
30us   0 idle_exit
31us   0 softirq_enter 3
32us   0 irq_enter 41 secret-eth
33us   0 irq_exit 41 secret-eth
34us   0 packet in 0x12345678
35us   0 wakeup api 0
36us   0 softirq_exit 3
40us   0 switch api runnable
42us   0 syscall_exit read -11
44us   0 fault_enter +user
46us   0 fault_exit
48us   0 sample 0x5566778899 +user
50us   0 rpc end 77
52us   0 mark /secret-step 5
11us   1 switch db runnable
13us   1 lock contended 0x7f0011223344 secret-lock
15us   1 lock acquired 0x7f0011223344 secret-lock
18us   1 lock released 0x7f0011223344 secret-lock
20us   1 queue in 77 secret-queue
22us   1 queue out 77 secret-queue
24us   1 number secret-depth 42
25us   1 frequency 1 2400000
26us   1 futex 0x7f0011223344 0
28us   1 gap
38us   1 lost syscall 12
38us   1 run db
end 60us
"""

# To add to it. The level is the code of the first letter.
TRACEPOINTS = r"""
name tracepoint 9 secret:tank
name tracepoint 9 "format:\x0a\x09field:u8 level;\x09offset:0;\x09size:1;\x09signed:0;\x0a" scope=1
name counter 0 secret:tank.level
5us  0 tracepoint 9 Asecret
43us 0 tracepoint 9 Bsecret
55us 1 tracepoint 9 Csecret
"""

# To add to it too: a request from another host, and the files and sockets that it waits for.
RESOURCES = """
tcp served 198.51.100.7:443 203.0.113.9:50000 +accepted
tcp six [2a00:1122:3344::1]:50001 [::1]:53 +connected
unix near 5 6 path=/run/secret.sock +connected
file log /srv/secret.log inode=12 device=8:1
1us  0 socket arrive served 9 1000
3us  0 socket read served 9 1000
5us  0 socket connect six
7us  0 socket write served 0 2000
19us 1 resource log
41us 0 resource near
"""

# The slowest request holds thousands of quick ones with the same label and id.
NESTED_MARKS = "thread a 1\n0 0 run a\n1us 0 mark req 7\n" + "".join(
    f"{us}us 0 mark req 7\n{us + 1}us 0 mark /req 7\n" for us in range(2, 4002, 2)
) + "5ms 0 mark /req 7\nend 6ms"


def slowest_interval(kutap, trace, label):
    stall = kutap.json("explain", trace, "--mark", label)["stalls"][0]
    return stall["start_ns"], stall["dur_ns"]


def brief(spans, cpu=0):
    """Such as "0-2 user api", in microseconds."""
    return [f"{span['start_ns'] / 1000:g}-{(span['start_ns'] + span['dur_ns']) / 1000:g} "
            f"{span['kind']} {span['name']}" for span in spans if span["cpu"] == cpu]


def totals(spans, key):
    found = Counter()
    for span in spans:
        found[key(span)] += span["dur_ns"]
    found.pop(None, None)
    return found


def assert_same_window(kutap, trace, copy, from_ns, to_ns, *options):
    def ordered(spans):
        return sorted(spans, key=lambda span: (span["start_ns"], str(span["cpu"]), span["tid"]))

    wanted = kutap.json_lines("spans", trace, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns",
                              "--whole-trace", *options)
    got = [span | {"start_ns": span["start_ns"] + from_ns}
           for span in kutap.json_lines("spans", copy, *options)]
    assert len(wanted) > 1
    for span, original in zip(ordered(got), ordered(wanted), strict=True):
        if span["kind"] == "wait" and span["start_ns"] == from_ns and span.get("estimated"):
            original["estimated"] = True  # it began before the copy does
        assert span == original
