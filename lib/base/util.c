// SPDX-License-Identifier: MIT
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Spare elements are zeroed, and so take real memory: past this size an array grows by an eighth. */
#define LARGE_ARRAY_BYTES (1 << 20)

bool kt_array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t element_size)
{
	size_t step = *capacity * element_size < LARGE_ARRAY_BYTES ? *capacity : *capacity / 8;
	size_t count = MAX(MAX(needed, *capacity + step), 8);
	char *array;

	memcpy(&array, array_pointer, sizeof(array));
	array = reallocarray(array, count, element_size);
	if (!array)
		return false;
	memset(array + *capacity * element_size, 0, (count - *capacity) * element_size);
	memcpy(array_pointer, &array, sizeof(array));
	*capacity = count;
	return true;
}

int kt_write_all(int fd, const void *data, size_t bytes)
{
	while (bytes) {
		ssize_t written = write(fd, data, bytes);

		if (written >= 0) {
			data = (const char *)data + written;
			bytes -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -1;
		}
	}
	return 0;
}

bool kt_read_text(const char *path, char *text, size_t capacity)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length;

	text[0] = '\0';
	if (fd < 0)
		return false;
	length = read(fd, text, capacity - 1);
	close(fd);
	if (length < 0)
		return false;
	text[length - (length && text[length - 1] == '\n')] = '\0';
	return true;
}
