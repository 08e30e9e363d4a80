// SPDX-License-Identifier: MIT
#include "reports.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../drawing.h"
#include "base/error.h"
#include "base/util.h"

/* After this, another process may have a finished report's pid. */
#define PID_MEMORY_NS (10 * NS_PER_S)

#define LOWEST_PRIORITY 19
#define FIRST_TO_BE_KILLED "1000"

/* In a child, so that the recorder never has Cairo loaded. */
static int check_drawing(void)
{
	int status = 0;
	pid_t pid;

	signal(SIGCHLD, SIG_DFL);
	pid = fork();
	if (!pid)
		_exit(drawing_load());
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return fail("--report: cannot start a process: %s", strerror(errno));
	return status ? STATUS_FAILURE : STATUS_OK;
}

int reports_open(struct reports *reports, const char *format, const sigset_t *child_mask)
{
	*reports = (struct reports){ .format = format, .child_mask = child_mask, .output_fd = -1 };
	if (!format)
		return STATUS_OK;
	/* By its path, so that after an upgrade the program matches the libraries. */
	if (!realpath("/proc/self/exe", reports->program))
		return fail("--report: cannot find this program: %s", strerror(errno));
	return check_drawing();
}

/* The machine has just stalled, and may still be short of CPU time or memory. */
static void demote(pid_t pid)
{
	int fd = open(PHRASE("/proc/%d/oom_score_adj", pid), O_WRONLY | O_CLOEXEC);

	setpriority(PRIO_PROCESS, pid, LOWEST_PRIORITY);
	if (fd < 0)
		return;
	kt_write_all(fd, FIRST_TO_BE_KILLED, strlen(FIRST_TO_BE_KILLED));
	close(fd);
}

static void start_first(struct reports *reports)
{
	const char *words[] = { reports->program,
				"report",
				reports->paths[0],
				"--format",
				reports->format,
				"-o",
				"-",
				NULL };

	reports->child = (struct child){ .status = STATUS_FAILURE };
	if (reports->is_cancelled)
		return;
	reports->output_fd = memfd_create("report", MFD_CLOEXEC);
	if (reports->output_fd < 0) {
		fail("cannot make a file in memory: %s", strerror(errno));
		return;
	}
	if (child_start(&reports->child, (char **)words, reports->child_mask, reports->output_fd))
		return;
	demote(reports->child.pid);
	reports->recent_pids[1] = reports->recent_pids[0];
	reports->recent_pids[0] = reports->child.pid;
}

bool reports_add(struct reports *reports, const char *snapshot_path)
{
	char *copy;

	if (!reports->format)
		return false;
	copy = reports->count < MAX_WAITING_REPORTS ? strdup(snapshot_path) : NULL;
	if (!copy) {
		reports->failed++;
		warning("%s gets no report, because %zu earlier ones are not done", snapshot_path,
			reports->count);
		return false;
	}
	reports->paths[reports->count++] = copy;
	if (reports->count == 1)
		start_first(reports);
	return true;
}

const char *reports_next_done(struct reports *reports)
{
	return reports->count && child_reap(&reports->child) ? reports->paths[0] : NULL;
}

static int copy_output(int fd, void *context, struct kutap_error *error)
{
	const struct reports *reports = context;
	char buffer[1 << 16];
	ssize_t bytes;

	for (off_t at = 0; (bytes = pread(reports->output_fd, buffer, sizeof(buffer), at));
	     at += bytes)
		if (bytes < 0 || kt_write_all(fd, buffer, bytes))
			return kt_fail_errno(error, "cannot write it");
	return 0;
}

void reports_store(struct reports *reports, struct kutap_folder *folder)
{
	const char *path = reports->paths[0], *suffix = PHRASE(".%s", reports->format);
	struct kutap_error error;
	int err;

	if (!reports->child.status)
		err = kutap_folder_attach(folder, path, suffix, copy_output, reports, &error);
	else if (reports->is_cancelled)
		err = kt_fail(&error, -EINTR, "it was given up");
	else
		err = kt_fail(&error, -EIO, "'kutap report' ended with status %d",
			      reports->child.status);
	if (err) {
		reports->failed++;
		warning("%s gets no report: %s", path, error.message);
		return;
	}
	reports->written++;
	note("wrote %.*s%s", (int)(strrchr(path, '.') - path), path, suffix);
}

void reports_advance(struct reports *reports)
{
	if (reports->output_fd >= 0)
		close(reports->output_fd);
	reports->output_fd = -1;
	reports->ended_ns = kt_monotonic_ns();
	free(reports->paths[0]);
	memmove(reports->paths, reports->paths + 1, --reports->count * sizeof(*reports->paths));
	if (reports->count)
		start_first(reports);
}

void reports_cancel(struct reports *reports)
{
	reports->is_cancelled = true;
	if (reports->child.pid)
		kill(reports->child.pid, SIGKILL);
}

bool reports_caused(const struct reports *reports, const struct kutap_firing *firing)
{
	if (!reports->count && kt_monotonic_ns() - reports->ended_ns > PID_MEMORY_NS)
		return false;
	return firing->pid && (firing->pid == (uint32_t)reports->recent_pids[0] ||
			       firing->pid == (uint32_t)reports->recent_pids[1]);
}
