// SPDX-License-Identifier: MIT
/*
 * A QEMU plugin that counts the instructions run in each block of guest code. The counts are kept in
 * the file that its argument `path=FILE` names, where profile.py reads them as the guest runs.
 */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_BLOCKS (1 << 24)

/* Version 1 of the plugin interface, that of QEMU 7.2. Debian does not install its header. */
struct qemu_plugin_tb;
typedef void translation_fn(uint64_t id, struct qemu_plugin_tb *block);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, translation_fn *callback);
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb *block, int operation,
					      void *counter, uint64_t amount);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *block);
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

#define INLINE_ADD 0

int qemu_plugin_version = 1;

static struct {
	uint64_t instructions;
	uint64_t count;
	struct {
		uint64_t address;
		uint64_t length;
		uint64_t runs;
	} blocks[MAX_BLOCKS];
} * table;

static void on_translation(uint64_t id, struct qemu_plugin_tb *block)
{
	uint64_t index = table->count, length = qemu_plugin_tb_n_insns(block);

	if (index == MAX_BLOCKS)
		_exit(1);
	table->blocks[index].address = qemu_plugin_tb_vaddr(block);
	table->blocks[index].length = length;
	table->count++;
	qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &table->blocks[index].runs, 1);
	qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &table->instructions, length);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	int fd = argc == 1 && !strncmp(argv[0], "path=", 5)
			 ? open(argv[0] + 5, O_RDWR | O_CREAT | O_TRUNC, 0600)
			 : -1;

	if (fd < 0 || ftruncate(fd, sizeof(*table)))
		return -1;
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (table == MAP_FAILED)
		return -1;
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return 0;
}
