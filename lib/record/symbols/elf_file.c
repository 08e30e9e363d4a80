// SPDX-License-Identifier: MIT
/* Finds the symbols at offsets in an ELF file. An untrusted child process does the parsing. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "record/symbols/symbols.h"

#define NOBODY 65534
#define TIMEOUT_NS (10 * NS_PER_S)
#define MAX_BUILD_ID_BYTES 64

/* Small enough that a pipe passes it whole. */
struct answer {
	uint64_t index;
	char name[KT_SYMBOL_BYTES];
};

struct search {
	const uint64_t *offsets;
	size_t count;
	const char **names;
	GElf_Phdr code[8]; /* the segments that can be run */
	size_t code_count;
};

static void find_code(struct search *search, Elf *elf)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    search->code_count < ARRAY_SIZE(search->code))
			search->code[search->code_count++] = segment;
}

/* Of a function's aliases, the shortest is the one that people know. */
static void match_symbol(struct search *search, const GElf_Sym *symbol, const char *name)
{
	for (const GElf_Phdr *code = search->code; code < search->code + search->code_count;
	     code++) {
		uint64_t offset = symbol->st_value - code->p_vaddr + code->p_offset;

		if (symbol->st_value - code->p_vaddr >= code->p_memsz)
			continue;
		for (size_t i = kt_lower_bound(search->offsets, search->count, offset);
		     i < search->count && search->offsets[i] - offset < symbol->st_size; i++)
			if (!search->names[i] || strlen(name) < strlen(search->names[i]))
				search->names[i] = name;
	}
}

static void read_symbols(struct search *search, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Sym symbol;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

			if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && name && *name)
				match_symbol(search, &symbol, name);
		}
	}
}

static int open_by_build_id(const unsigned char *id, size_t bytes)
{
	char path[sizeof("/usr/lib/debug/.build-id//.debug") + 2 * (size_t)MAX_BUILD_ID_BYTES];
	char *end = stpcpy(path, "/usr/lib/debug/.build-id/");

	for (size_t i = 0; i < MIN(bytes, MAX_BUILD_ID_BYTES); i++)
		end += sprintf(end, i ? "%02x" : "%02x/", id[i]);
	stpcpy(end, ".debug");
	return open(path, O_RDONLY);
}

/* Distributions strip their programs, and ship the symbols apart. */
static int open_debug_file(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		size_t offset = 0, name_offset, id_offset;
		GElf_Shdr header;
		GElf_Nhdr note;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE ||
		    !(data = elf_getdata(section, NULL)))
			continue;
		while ((offset = gelf_getnote(data, offset, &note, &name_offset, &id_offset)))
			if (note.n_type == NT_GNU_BUILD_ID)
				return open_by_build_id((unsigned char *)data->d_buf + id_offset,
							note.n_descsz);
	}
	return -1;
}

static bool close_all_but(int one, int other)
{
	DIR *open_files = opendir("/proc/self/fd");
	const struct dirent *entry;

	while (open_files && (entry = readdir(open_files))) {
		int fd = strtol(entry->d_name, NULL, 10);

		if (fd != one && fd != other && fd != dirfd(open_files))
			close(fd);
	}
	return open_files && !closedir(open_files);
}

static bool drop_privileges(void)
{
	const struct rlimit none = { 0, 0 }, memory = { 1 << 30, 1 << 30 };

	if (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) ||
	    setresuid(NOBODY, NOBODY, NOBODY))
		return false;
	setrlimit(RLIMIT_DATA, &memory);
	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_DUMPABLE, 0) &&
	       !setrlimit(RLIMIT_NPROC, &none) && !setrlimit(RLIMIT_FSIZE, &none);
}

static _Noreturn void run_parser(int path_fd, struct search *search, int out)
{
	char path[32];
	Elf *elf;
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	fd = open(path, O_RDONLY | O_NONBLOCK);
	search->names = calloc(search->count, sizeof(*search->names));
	if (fd < 0 || !search->names || !close_all_but(fd, out) || !drop_privileges())
		_exit(1);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	find_code(search, elf);
	read_symbols(search, elf);
	read_symbols(search, elf_begin(open_debug_file(elf), ELF_C_READ_MMAP, NULL));
	for (size_t i = 0; i < search->count; i++) {
		struct answer answer = { i };

		if (!search->names[i])
			continue;
		snprintf(answer.name, sizeof(answer.name), "%s", search->names[i]);
		if (kt_write_all(out, &answer, sizeof(answer)))
			break;
	}
	_exit(0);
}

static int take_answers(int in, size_t count, kt_symbol_fn *found, void *context)
{
	struct pollfd waiting = { in, POLLIN };
	struct answer answer;
	int64_t deadline_ns = kt_monotonic_ns() + TIMEOUT_NS, left_ns;
	size_t next = 0;
	int result = 0;

	while (!result && (left_ns = deadline_ns - kt_monotonic_ns()) > 0 &&
	       TEMP_FAILURE_RETRY(poll(&waiting, 1, left_ns / NS_PER_MS)) > 0 &&
	       read(in, &answer, sizeof(answer)) == sizeof(answer) && answer.index >= next &&
	       answer.index < count) {
		answer.name[sizeof(answer.name) - 1] = '\0';
		result = found(answer.index, answer.name, context);
		next = answer.index + 1;
	}
	return result;
}

int kt_elf_symbols(int path_fd, const uint64_t *offsets, size_t count, kt_symbol_fn *found,
		   void *context)
{
	struct search search = { .offsets = offsets, .count = count };
	int ends[2], result = 0;
	pid_t parser;

	if (pipe2(ends, O_CLOEXEC))
		return 0;
	parser = fork();
	if (!parser)
		run_parser(path_fd, &search, ends[1]);
	close(ends[1]);
	if (parser > 0) {
		result = take_answers(ends[0], count, found, context);
		/* Unless the host program has reaped it already, and the id may be another's. */
		if (!waitpid(parser, NULL, WNOHANG)) {
			kill(parser, SIGKILL);
			TEMP_FAILURE_RETRY(waitpid(parser, NULL, 0));
		}
	}
	close(ends[0]);
	return result;
}
