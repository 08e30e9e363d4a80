// SPDX-License-Identifier: MIT
/* A short recording into memory, and what it shows of the hooks, the clock and the PMU. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kutap/recorder.h>

#include "doctor.h"

#define TRIAL_US 20000
#define TRIAL_RING_BYTES (256 << 10)

struct trial {
	bool done; /* and so the rest can be used */
	struct kutap_trace *trace;
	const struct kutap_info *info;
	struct kutap_totals totals;
};

static bool is_known(const struct checks *checks, size_t hook)
{
	return checks->module.known_hooks & KUTAP_BIT(hook);
}

static bool needs_pmu(const char *hook)
{
	return strcmp(hook, "ipc") == 0 || strcmp(hook, "llc") == 0;
}

static bool was_attached(const struct trial *trial, const char *hook)
{
	return trial->done && is_listed(trial->info->hooks, hook);
}

static void add_to_list(char list[LINE_BYTES], const char *separator, const char *name)
{
	append_text(list, "%s%s", *list ? separator : "", name);
}

/* Such a hook is left out beside syscall, so it takes a trial of its own. */
static bool is_only_light(size_t hook)
{
	return kutap_recorder_hook(hook)->flags == KUTAP_HOOK_LIGHT;
}

static int record_briefly(const struct checks *checks, bool is_light, int fd,
			  struct kutap_error *error)
{
	char every_hook[LINE_BYTES] = "";
	struct kutap_recorder_options options = {
		.size = sizeof(options),
		.source = checks->has_module_info ? KUTAP_SOURCE_MODULE : KUTAP_SOURCE_TRACEFS,
		.flags = KUTAP_RECORDER_SNAPSHOTS | (is_light ? KUTAP_RECORDER_LIGHT : 0),
		.buffer_bytes = TRIAL_RING_BYTES,
		.with_hooks = every_hook,
	};
	struct kutap_recorder *recorder;
	int err;

	for (size_t i = 0; kutap_recorder_hook(i); i++)
		if (!is_light && is_known(checks, i))
			add_to_list(every_hook, ",", kutap_recorder_hook(i)->name);
	err = kutap_recorder_open(&options, &recorder, error);
	if (err)
		return err;
	err = kutap_recorder_start(recorder, error);
	if (!err) {
		usleep(TRIAL_US);
		err = kutap_recorder_snapshot(recorder, fd, NULL, NULL, error);
	}
	kutap_recorder_close(recorder);
	return err;
}

static int read_back(int fd, struct trial *trial, struct kutap_error *error)
{
	int err;

	lseek(fd, 0, SEEK_SET);
	err = kutap_trace_open_fd(fd, &trial->trace, error)
		      ?: kutap_trace_count(trial->trace, NULL, &trial->totals, error);
	if (err)
		return err;
	trial->info = kutap_trace_info(trial->trace);
	trial->done = true;
	return 0;
}

static void run_trial(struct checks *checks, struct trial *trial)
{
	const char *retry = "sudo kutap record -d 1s -o /dev/null";
	struct kutap_error error;
	int fd;

	if (checks->passive || !checks->privileged) {
		SKIP(checks, "recording", checks->passive ? "not tried" : "a trial needs root");
		return;
	}
	fd = memfd_create("kutap-trial", MFD_CLOEXEC);
	if (fd < 0) {
		SKIP(checks, "recording", "no memory file for a trial: %s", strerror(errno));
		return;
	}
	if (record_briefly(checks, false, fd, &error) || read_back(fd, trial, &error))
		FAIL(checks, "recording", checks->has_module_info ? retry : checks->install_fix,
		     "a trial through %s failed: %s",
		     checks->has_module_info ? "the module" : "tracefs", error.message);
	else if (!trial->totals.events)
		FAIL(checks, "recording", retry, "a trial saw no events");
	else if (trial->info->source == KUTAP_SOURCE_MODULE)
		OK(checks, "recording", "a trial through the module gave %s events",
		   COUNT_TEXT(trial->totals.events));
	else
		WARN(checks, "recording", NULL,
		     "works through tracefs, which costs more: a trial gave %s events",
		     COUNT_TEXT(trial->totals.events));
	close(fd);
}

static bool is_of_later_kernels(const struct checks *checks, const struct kutap_hook *hook)
{
	return hook->first_linux && strverscmp(checks->release, hook->first_linux) < 0;
}

/* Why a hook is unavailable, or NULL if it is available. */
static const char *hook_problem(const struct checks *checks, const struct trial *trial,
				size_t index)
{
	if (was_attached(trial, kutap_recorder_hook(index)->name))
		return NULL;
	if (!checks->has_module_info)
		return "tracefs does not give it";
	if (!is_known(checks, index))
		return "the loaded module does not have it";
	if (!(checks->module.usable_hooks & KUTAP_BIT(index)))
		return "this kernel lacks its tracepoint, or has changed its prototype";
	return trial->done ? "the kernel refused to attach it" : NULL;
}

/* As text, the hooks that work share a line. */
static void check_hooks(struct checks *checks, const struct trial *trial)
{
	char working[LINE_BYTES] = "";
	const struct kutap_hook *hook;

	if (!checks->has_module_info && !trial->done) {
		SKIP(checks, "hooks", "the module cannot be asked");
		return;
	}
	for (size_t i = 0; (hook = kutap_recorder_hook(i)); i++) {
		const char *problem = hook_problem(checks, trial, i);
		const char *name = PHRASE("hook:%s", hook->name);
		bool by_default = hook->flags & KUTAP_HOOK_DEFAULT;

		if (needs_pmu(hook->name) || is_only_light(i) ||
		    (!checks->has_module_info && !by_default))
			continue;
		if (!problem)
			add_to_list(working, ", ", hook->name);
		if (problem && is_of_later_kernels(checks, hook))
			SKIP(checks, name, "it needs Linux %s. Recordings cannot have %s",
			     hook->first_linux, hook->description);
		else if (problem && by_default)
			WARN(checks, name,
			     checks->has_module_info ? PHRASE("%s kutap-dkms", packages()->upgrade)
						     : checks->install_fix,
			     "%s. Recordings will lack %s%s", problem, hook->description,
			     checks->has_module_info ? ", until a newer module fits" : "");
		else if (problem)
			SKIP(checks, name, "%s. It is off by default", problem);
		else if (checks->as_json)
			OK(checks, name, "%s", hook->description);
	}
	OK(checks, "hooks", "%s", working);
}

/* Returns whether one of the hooks that only --light uses has a problem, which it then reports. */
static bool report_light_hook(struct checks *checks, const struct trial *trial)
{
	for (size_t i = 0; kutap_recorder_hook(i); i++) {
		const char *problem = is_only_light(i) ? hook_problem(checks, trial, i) : NULL;

		if (problem) {
			SKIP(checks, "light",
			     "--light saves less here: it records every system call in place of the hook %s, because %s",
			     kutap_recorder_hook(i)->name, problem);
			return true;
		}
	}
	return false;
}

static void check_light(struct checks *checks, const struct trial *first)
{
	struct trial trial = { .totals.size = sizeof(trial.totals) };
	struct kutap_error error;
	int fd;

	if (!checks->has_module_info && !first->done) {
		SKIP(checks, "light", "the module cannot be asked");
		return;
	}
	if (report_light_hook(checks, &trial))
		return;
	fd = first->done ? memfd_create("kutap-trial", MFD_CLOEXEC) : -1;
	if (fd >= 0 && (record_briefly(checks, true, fd, &error) || read_back(fd, &trial, &error)))
		FAIL(checks, "light", "sudo kutap record --light -d 1s -o /dev/null",
		     "a trial with --light failed: %s", error.message);
	else if (!trial.done)
		OK(checks, "light",
		   "the module has the hooks of --light, and they fit this kernel");
	else if (*trial.info->missing_hooks)
		SKIP(checks, "light", "--light attaches to no system call here, but lacks %s",
		     trial.info->missing_hooks);
	else
		OK(checks, "light", "--light is fully supported, and attaches to no system call");
	kutap_trace_close(trial.trace);
	if (fd >= 0)
		close(fd);
}

static void check_clock(struct checks *checks, const struct trial *trial)
{
	const char *kernels = FILE_TEXT(CLOCK_SOURCE);

	if (!trial->done)
		SKIP(checks, "clock", "needs a trial; the kernel's own is %s", kernels);
	else if (trial->totals.clock_skew_ns)
		WARN(checks, "clock", CLOCK_LOG, "%s differs between CPUs by %s",
		     trial->info->clock, DURATION_TEXT(trial->totals.clock_skew_ns));
	else if (trial->info->source == KUTAP_SOURCE_MODULE &&
		 strcmp(trial->info->clock, "monotonic") == 0)
		WARN(checks, "clock", CLOCK_LOG,
		     "the kernel does not trust the CPU's counter, so each event reads %s, which "
		     "costs more",
		     kernels);
	else
		OK(checks, "clock", "%s, in steps of %.1f ns", trial->info->clock,
		   trial->info->tick_ps / 1e3);
}

static void check_pmu(struct checks *checks, const struct trial *trial)
{
	bool ipc = was_attached(trial, "ipc"), llc = was_attached(trial, "llc");

	if (!trial->done || trial->info->source != KUTAP_SOURCE_MODULE)
		SKIP(checks, "pmu", "needs a trial through the module");
	else if (ipc && llc)
		OK(checks, "pmu", "counts instructions and cache misses, for --with ipc,llc");
	else if (ipc || llc)
		OK(checks, "pmu", "serves --with %s, but not %s", ipc ? "ipc" : "llc",
		   ipc ? "llc" : "ipc");
	else
		SKIP(checks, "pmu",
		     "no hardware counters, as in most virtual machines; only "
		     "--with ipc,llc needs them");
}

static void check_unwinding(struct checks *checks)
{
	struct kutap_error error;

	if (kutap_recorder_check_unwinding(&error))
		WARN(checks, "unwinding", NULL,
		     "%s. Call stacks will lack user code: reinstall kutap's library, and let it use seccomp",
		     error.message);
	else
		OK(checks, "unwinding", "the helper program for call stacks runs");
}

void check_recording(struct checks *checks)
{
	struct trial trial = { .totals.size = sizeof(trial.totals) };

	run_trial(checks, &trial);
	check_hooks(checks, &trial);
	check_light(checks, &trial);
	check_unwinding(checks);
	check_clock(checks, &trial);
	check_pmu(checks, &trial);
	kutap_trace_close(trial.trace);
}
