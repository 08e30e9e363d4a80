// SPDX-License-Identifier: MIT
/* Gives libFuzzer the target that KUTAP_FUZZ_TARGET names. tests/fuzz/run starts it. */
#include <stdlib.h>

#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	static const struct target *target;

	if (!target)
		target = target_named(getenv("KUTAP_FUZZ_TARGET"));
	run_target(target, data, bytes, false);
	return 0;
}
