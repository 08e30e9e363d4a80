# SPDX-License-Identifier: MIT
"""The code that kutap explain names, on scripted traces."""

import pytest

HEAD = "thread api 100\nthread holder 101\nstacks period=10ms\n0 0 run api\n0 1 run holder\n"


@pytest.fixture
def stall(kutap, mktrace):
    return lambda script: kutap.json("explain", mktrace(f"{HEAD}{script}\nend 1s\n"),
                                     "--tid", 100, "--from", "100ms", "--to", "200ms")["stalls"][0]


def functions(part, key="stack"):
    return [frame["function"] for frame in part.get(key, [])]


def samples(*stacks):
    return "".join(f"{105 + 10 * i}ms 0 stack sample api {name} 10ms\n"
                   for i, name in enumerate(stacks))


RUNS = "stack a match scan main\nstack b next scan main\nstack c log main\n"


def test_a_run_has_the_callers_that_most_samples_share(stall):
    found = stall(RUNS + samples(*"aaabbbbcca"))
    assert functions(found["root_cause"]) == ["scan", "main"]
    assert found["verdict"].endswith("That was in scan < main.")


def test_code_is_kept_to_about_a_line(stall):
    found = stall("".join(
        f'frame {name} function="JS:*{name}_the_whole_basket /srv/shop/lib/cart.js:26:7"\n'
        for name in ("price", "serve", "emit")) + "stack a price serve emit\n" + samples(*"a" * 9))
    assert found["root_cause"]["code"] == (
        "JS:*price_the_whole_basket cart.js:26:7 < JS:*serve_the_whole_basket cart.js:26:7")


def test_a_runtime_leaves_room_for_its_programs_methods(stall):
    found = stall("""
        frame stub function=Interpreter +jit
        frame answer function="java.lang.String Shop.answer(java.lang.String, int)" +jit
        frame serve function="void Shop.serve()" +jit
        stack a park sleep enter stub answer serve
    """ + samples(*"a" * 9))
    assert found["root_cause"]["code"] == "park < ... < Shop.answer < Shop.serve"


def test_a_programs_entry_point_is_left_out(stall):
    assert stall("stack a loop main _start\n" + samples(*"a" * 9))["root_cause"]["code"] == (
        "loop < main")


def test_one_sample_names_nothing(stall):
    assert "stack" not in stall(RUNS + samples("a"))["root_cause"]


def test_a_wait_has_its_own_stack_and_its_wakers(stall):
    part = stall("""
        frame wrapper function=read object=/lib/libc.so.6
        frame method function="db::Pool::take(int, bool)"
        frame unnamed function=""
        stack w k:__schedule k:schedule k:pipe_read wrapper method unnamed main
        stack u k:try_to_wake_up give_back main
        100ms 0 syscall_enter read 3
        100ms 0 switch idle sleeping
        199ms 1 wakeup api
        200ms 0 switch api
        100ms 0 stack wait api w 100ms
        100ms 1 stack waker holder u 99ms api
    """)["parts"][0]
    assert (part["cause"], part["inferred"]) == ("pipe", False)
    assert part["code"] == "db::Pool::take < ... < main"
    assert [frame["kernel"] for frame in part["stack"]] == [True] * 3 + [False] * 4
    assert functions(part, "waker_stack") == ["try_to_wake_up", "give_back", "main"]


def test_a_kernel_stack_corrects_an_inferred_cause(stall):
    part = stall("""
        stack w k:schedule k:schedule_timeout k:__mem_cgroup_handle_over_high k:irqentry_exit grow
        100ms 0 switch idle blocked
        200ms 0 softirq_enter 1
        200ms 0 wakeup api
        200ms 0 softirq_exit 1
        200ms 0 switch api
        100ms 0 stack wait api w 100ms
    """)["parts"][0]
    assert (part["cause"], part["inferred"], part["delay"]) == ("memory", False, True)
    assert part["code"] == "__mem_cgroup_handle_over_high < ... < grow"


def test_the_stack_of_a_neighbouring_wait_is_not_taken(stall):
    assert "stack" not in stall("""
        stack w k:schedule earlier
        10ms 0 stack wait api w 91ms
        101ms 0 switch idle sleeping
    """)["parts"][0]


@pytest.mark.parametrize("name, count", [("kutap-symbols", 0), ("indexer", 1)])
def test_the_helper_that_names_code_is_no_finding(kutap, mktrace, name, count):
    trace = mktrace(f"thread waiter 100 name={name}\nthread hog 200\n0 0 run waiter\n"
                    "10ms 0 switch hog runnable\n90ms 0 switch waiter sleeping\nend 100ms\n")
    assert [stall["tid"] for stall in kutap.json("explain", trace)["stalls"]].count(100) == count
