/* SPDX-License-Identifier: MIT */
/* This distribution's package manager, and its names for the packages that kutap needs. */
#ifndef CLI_DOCTOR_PACKAGES_H
#define CLI_DOCTOR_PACKAGES_H

#include "findings.h"

struct packages {
	const char *install; /* a command, to be followed by names */
	const char *upgrade;
	const char *renderer;
	const char *fonts;
	/* Writes the name of the package that has a kernel's headers. */
	char *(*name_headers)(const char *release, char name[PHRASE_BYTES]);
};

const struct packages *packages(void);

#endif
