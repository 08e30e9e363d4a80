/* SPDX-License-Identifier: MIT */
/* For code that writes files. The macros' results last to the end of the block. */
#ifndef KT_FILES_H
#define KT_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define KT_SIZE_BYTES 32
#define KT_FD_PATH_BYTES 32

#define BYTES_TEXT(bytes) kt_format_size(bytes, (char[KT_SIZE_BYTES]){ 0 })
#define FD_PATH(fd) kt_fd_path(fd, (char[KT_FD_PATH_BYTES]){ 0 })

/* "812 bytes", "1.5 MiB" */
char *kt_format_size(uint64_t bytes, char text[KT_SIZE_BYTES]);
char *kt_fd_path(int fd, char path[KT_FD_PATH_BYTES]);
bool kt_same_file(const struct stat *a, const struct stat *b);
/* What to do about this errno, to follow its text; may be empty. */
const char *kt_write_advice(int number);
/* For a temporary file's name. */
uint32_t kt_random_tag(void);

#endif
