// SPDX-License-Identifier: MIT
/*
 * ringbuf_attach OBJECT COMMAND...: runs the command with the object's eBPF programs attached, and
 * fails if they lost an event.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct bpf_object *object = argc > 2 ? bpf_object__open(argv[1]) : NULL;
	struct bpf_program *program = NULL;
	__u64 lost;
	int status;

	if (!object || bpf_object__load(object))
		errx(1, "cannot load the object");
	while ((program = bpf_object__next_program(object, program)))
		if (!bpf_program__attach(program))
			err(1, "cannot attach %s", bpf_program__name(program));
	if (fork() == 0) {
		execvp(argv[2], argv + 2);
		err(1, "%s", argv[2]);
	}
	if (wait(&status) < 0 || status != 0)
		return 1;
	if (bpf_map__lookup_elem(bpf_object__find_map_by_name(object, ".bss"), &(__u32){ 0 },
				 sizeof(__u32), &lost, sizeof(lost), 0))
		err(1, "cannot read the count of lost events");
	if (lost)
		errx(1, "%llu events were lost", lost);
	return 0;
}
