/* SPDX-License-Identifier: MIT */
#define NUMA_NO_NODE (-1)

struct vm_area_struct;
