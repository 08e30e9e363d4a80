// SPDX-License-Identifier: MIT
/* turnover SECONDS RATE: each request has a new connection, and a new thread that serves it. */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PORT 18000

static void *serve(void *listener)
{
	int fd = accept(*(int *)listener, NULL, NULL);
	char byte;

	if (read(fd, &byte, 1) != 1 || write(fd, &byte, 1) != 1)
		err(1, "cannot serve");
	close(fd);
	return NULL;
}

static void ask(int *listener, const struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	pthread_t thread;
	char byte = 0;

	if (connect(fd, (const void *)address, sizeof(*address)) ||
	    pthread_create(&thread, NULL, serve, listener) || write(fd, &byte, 1) != 1 ||
	    read(fd, &byte, 1) != 1)
		err(1, "cannot ask");
	pthread_join(thread, NULL);
	close(fd);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, htons(PORT), { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	long rate, count;

	if (argc != 3)
		errx(2, "give the seconds, and the requests a second");
	rate = strtol(argv[2], NULL, 10);
	count = strtol(argv[1], NULL, 10) * rate;
	if (bind(listener, (const void *)&address, sizeof(address)) || listen(listener, 8))
		err(1, "cannot listen");
	for (long i = 0; i < count; i++) {
		ask(&listener, &address);
		usleep(1000000 / rate);
	}
	return 0;
}
