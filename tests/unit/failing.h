/* SPDX-License-Identifier: MIT */
/* Makes one allocation fail, among those of the code that is linked into the test. */
#ifndef TESTS_FAILING_H
#define TESTS_FAILING_H

/* Counts allocations from 0, and fails the one with this number: none, if it is negative. */
void fail_allocation(long number);
/* The same, but counts only the first allocation at each place in the code. */
void fail_allocation_at_place(long number);
/* The same, and every allocation after that one fails too. */
void fail_allocations_from_place(long number);
void stop_failing(void);
/* Since failing began. */
long allocations_seen(void);

#endif
