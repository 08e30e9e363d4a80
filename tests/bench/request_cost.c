// SPDX-License-Identifier: MIT
/*
 * request_cost SECONDS CLIENT...
 *
 * Starts a client that loads a server over loopback, lets it settle, and measures for that long.
 * Prints the nanoseconds of a request, which in a counting guest are instructions. A request and its
 * reply must be one TCP segment each: the kernel's count of those is exact at any instant, whereas
 * clients report only whole runs, in milliseconds.
 *
 * If $SWITCHES names a file, the context switches of a request are written to it.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SETTLING_REQUESTS 600
#define POLL_US 10000

struct sample {
	double ns;
	double requests;
	double switches;
	double idle_ticks;
};

static const char *read_file(const char *path)
{
	static char text[1 << 16];
	FILE *file = fopen(path, "r");

	if (!file)
		err(1, "%s", path);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

static const char *find(const char *text, const char *word)
{
	const char *found = strstr(text, word);

	if (!found)
		errx(1, "the kernel does not count %s", word);
	return found;
}

static double number_in_column(const char *line, size_t column)
{
	while (column--)
		line = find(line, " ") + 1;
	return strtod(line, NULL);
}

/* A line of names is followed by a line of values. */
static double data_segments(void)
{
	const char *names = read_file("/proc/net/netstat"), *name = find(names, "TCPOrigDataSent");
	size_t column = 0;

	while (names < name)
		column += *names++ == ' ';
	return number_in_column(find(name, "\n"), column);
}

static struct sample take_sample(void)
{
	const char *stat = read_file("/proc/stat");
	struct sample sample = {
		.switches = number_in_column(find(stat, "ctxt"), 1),
		.idle_ticks = number_in_column(find(stat, "cpu0"), 4) +
			      number_in_column(find(stat, "cpu0"), 5),
	};
	struct timespec now;

	sample.requests = data_segments() / 2;
	clock_gettime(CLOCK_MONOTONIC, &now);
	sample.ns = (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
	return sample;
}

static void sleep_beside(pid_t client, double us)
{
	usleep(us);
	if (waitpid(client, NULL, WNOHANG))
		errx(1, "the client ended too soon");
}

int main(int argc, char **argv)
{
	const char *switches_path = getenv("SWITCHES");
	struct sample first, last;
	double requests;
	pid_t client;

	if (argc < 3)
		errx(2, "usage: request_cost SECONDS CLIENT...");
	client = fork();
	if (client <= 0) {
		if (!client && freopen("/dev/null", "w", stdout))
			execvp(argv[2], argv + 2);
		err(1, "%s", argv[2]);
	}
	/* So that no request passes in the middle of a sample. */
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 2 }))
		err(1, "cannot get a real-time priority");
	for (requests = data_segments() / 2; data_segments() / 2 < requests + SETTLING_REQUESTS;)
		sleep_beside(client, POLL_US);
	first = take_sample();
	sleep_beside(client, strtod(argv[1], NULL) * 1e6);
	last = take_sample();
	kill(client, SIGKILL);
	waitpid(client, NULL, 0);
	if (last.idle_ticks != first.idle_ticks)
		errx(1, "the CPU was idle during the load");
	requests = last.requests - first.requests;
	printf("%.1f\n", (last.ns - first.ns) / requests);
	if (switches_path && freopen(switches_path, "w", stdout))
		printf("%.4f\n", (last.switches - first.switches) / requests);
	return 0;
}
