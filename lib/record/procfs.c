// SPDX-License-Identifier: MIT
#include "record/procfs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record/host.h"
#include "record/system.h"

#define PF_IO_WORKER 0x00000010
#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000
#define REAL_TIME_PRIORITIES 100

/* As proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_FLAGS = 9,
	STAT_PRIORITY = 18,
	STAT_START_TIME = 22,
	STAT_PROCESSOR = 39,
};

bool kt_proc_in_init_pidns(void)
{
	return kt_in_host_namespace(KT_NAMESPACE_PID);
}

/* Below task/, because a process's own stat adds up all its threads. */
static bool read_file(uint32_t tid, const char *name, char *text, size_t capacity)
{
	return kt_read_textf(text, capacity, "/proc/%u/task/%u/%s", tid, tid, name);
}

bool kt_proc_status(uint32_t tid, struct kt_proc_status *status)
{
	const char *name, *state, *pid, *uid, *code_size;
	char text[2048] = "\n";

	if (!read_file(tid, "status", text + 1, sizeof(text) - 1))
		return false;
	name = kt_text_after(text, "\nName:");
	state = kt_text_after(text, "\nState:");
	pid = kt_text_after(text, "\nTgid:");
	uid = kt_text_after(text, "\nUid:");
	code_size = kt_text_after(text, "\nVmExe:");
	if (!name || !state || !pid || !uid)
		return false;
	*status = (struct kt_proc_status){
		.pid = strtoul(pid, NULL, 10),
		.uid = strtoul(uid, NULL, 10),
		.state = *state,
		.is_without_code = code_size && *code_size == '0',
	};
	/* A long list of groups hides the size of the code. */
	status->may_be_in_exec = *state == 'D' || status->is_without_code ||
				 (!code_size && !strstr(text, "\nThreads:"));
	memcpy(status->name, name, MIN(strcspn(name, "\n"), sizeof(status->name) - 1));
	return true;
}

bool kt_proc_parse_stat(const char *text, struct kt_proc_stat *stat)
{
	const char *name = strchr(text, '(');
	char *next = strrchr(text, ')');
	int64_t numbers[STAT_PROCESSOR + 1];

	if (!name || !next || next < name || strlen(next) < 4)
		return false;
	*stat = (struct kt_proc_stat){ .state = next[2] };
	memcpy(stat->name, name + 1, MIN((size_t)(next - name - 1), sizeof(stat->name) - 1));
	next += 3;
	for (size_t i = STAT_STATE + 1; i < ARRAY_SIZE(numbers); i++)
		numbers[i] = strtoll(next, &next, 10);
	stat->is_kernel = numbers[STAT_FLAGS] & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER);
	stat->priority = (uint32_t)numbers[STAT_PRIORITY] + REAL_TIME_PRIORITIES;
	stat->cpu = numbers[STAT_PROCESSOR];
	stat->start_boot_ns =
		(uint64_t)numbers[STAT_START_TIME] * (NS_PER_S / sysconf(_SC_CLK_TCK));
	return true;
}

void kt_proc_stat_from_status(const struct kt_proc_status *status, struct kt_proc_stat *stat)
{
	*stat = (struct kt_proc_stat){
		.state = status->state,
		.priority = KT_DEFAULT_PRIORITY,
		.cpu = UINT32_MAX,
	};
	memcpy(stat->name, status->name, sizeof(stat->name));
}

bool kt_proc_stat(uint32_t tid, const struct kt_proc_status *status, struct kt_proc_stat *stat)
{
	struct kt_proc_read request = { status->pid, tid };
	struct kt_proc_reader *reader;
	char text[KT_PROC_TEXT_BYTES];

	if (!status->may_be_in_exec)
		return read_file(tid, "stat", text, sizeof(text)) && kt_proc_parse_stat(text, stat);
	reader = kt_proc_reader_open();
	if (reader)
		kt_proc_reader_read(reader, "stat", &request, 1);
	if (!request.text || !kt_proc_parse_stat(request.text, stat))
		kt_proc_stat_from_status(status, stat);
	kt_proc_reader_close(reader);
	return true;
}

bool kt_proc_cgroup(uint32_t tid, char *text, size_t capacity)
{
	return read_file(tid, "cgroup", text, capacity);
}

/* Not by the link exe: in recent kernels, every link of a process waits for its exec. */
bool kt_proc_has_memory(uint32_t tid)
{
	char sizes[128];

	return read_file(tid, "statm", sizes, sizeof(sizes)) && *sizes != '0';
}

bool kt_proc_is_32_bit(uint32_t tid)
{
	Elf32_Ehdr header = { 0 };
	struct kt_proc_status status;
	char path[64];
	int fd;

	if (!kt_proc_status(tid, &status) || status.may_be_in_exec)
		return false;
	snprintf(path, sizeof(path), "/proc/%u/exe", tid);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return false;
	if (read(fd, &header, sizeof(header)) != sizeof(header))
		header.e_machine = EM_NONE;
	close(fd);
	return header.e_machine == EM_386 || header.e_machine == EM_ARM;
}

uint32_t kt_proc_next_id(DIR *directory)
{
	const struct dirent *entry;

	while (directory && (entry = readdir(directory)))
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			return strtoul(entry->d_name, NULL, 10);
	return 0;
}

int kt_proc_walk(kt_proc_fn *on_thread, void *context)
{
	DIR *processes = opendir("/proc");
	int result = !processes && errno == ENOMEM ? -ENOMEM : 0;

	for (uint32_t pid; !result && (pid = kt_proc_next_id(processes));) {
		char path[64];
		DIR *threads;

		result = on_thread(pid, pid, context);
		snprintf(path, sizeof(path), "/proc/%u/task", pid);
		threads = opendir(path);
		if (!threads && errno == ENOMEM)
			result = -ENOMEM;
		for (uint32_t tid; !result && (tid = kt_proc_next_id(threads));)
			if (tid != pid)
				result = on_thread(pid, tid, context);
		if (threads)
			closedir(threads);
	}
	if (processes)
		closedir(processes);
	return result;
}
