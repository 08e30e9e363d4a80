/* SPDX-License-Identifier: MIT */
#ifndef KT_HELPER_NAME_H
#define KT_HELPER_NAME_H

/* The program that unwinds and names stacks. The recorder and explain leave its threads out. */
#define KT_HELPER_NAME "kutap-symbols"

#endif
