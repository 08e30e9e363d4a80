// SPDX-License-Identifier: MIT
/* Becomes the seed of the `elf` target: a small library with a mangled name and an inlined call. */
int specimen(int (*visit)(int), int count) __asm__("_ZN4shop8specimenEPFiiEi");

static inline __attribute__((always_inline)) int visit_twice(int (*visit)(int), int value)
{
	return visit(visit(value));
}

int specimen(int (*visit)(int), int count)
{
	int sum = 0;

	while (count--)
		sum += visit_twice(visit, count);
	return sum;
}
