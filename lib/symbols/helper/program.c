// SPDX-License-Identifier: MIT
#include "symbols/helper/program.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/helper/instructions.h"

void kt_format_build_id(char text[KT_BUILD_ID_TEXT_BYTES], const void *id, ssize_t bytes)
{
	text[0] = '\0';
	for (ssize_t i = 0; i < bytes && bytes <= KT_BUILD_ID_TEXT_BYTES / 2; i++)
		sprintf(text + 2 * i, "%02x", ((const uint8_t *)id)[i]);
}

static void close_elf(struct kt_elf *file)
{
	if (file->elf) {
		elf_end(file->elf);
		close(file->fd);
	}
	*file = (struct kt_elf){ 0 };
}

static bool open_elf(struct kt_elf *file, int fd, const char *build_id)
{
	const void *id = NULL;
	ssize_t id_bytes;

	elf_version(EV_CURRENT);
	*file = (struct kt_elf){ elf_begin(fd, ELF_C_READ_MMAP, NULL), fd };
	if (!file->elf) {
		close(fd);
		return false;
	}
	if (elf_kind(file->elf) == ELF_K_ELF) {
		id_bytes = dwelf_elf_gnu_build_id(file->elf, &id);
		kt_format_build_id(file->build_id, id, id_bytes);
		if (!*build_id || strcmp(build_id, file->build_id) == 0)
			return true;
	}
	close_elf(file);
	return false;
}

static struct kt_bytes image_of(Elf *elf)
{
	size_t bytes = 0;
	const char *image = elf_rawfile(elf, &bytes);

	return (struct kt_bytes){ (const uint8_t *)image, image ? bytes : 0 };
}

void kt_program_open_debug(struct kt_program *program, struct kt_elf *debug, const char *build_id,
			   const char *link, uint32_t checksum)
{
	uint32_t place = 0;
	int fd;

	while ((*build_id || *link) && !debug->elf &&
	       (fd = program->open_debug_file(program->context, build_id, link, &place)) >= 0) {
		struct kt_bytes image;

		if (!open_elf(debug, fd, build_id) || *build_id)
			continue;
		image = image_of(debug->elf);
		if (lzma_crc32(image.next, image.left, 0) != checksum)
			close_elf(debug);
	}
}

Elf *kt_program_debug_file(struct kt_program *program)
{
	GElf_Word checksum = 0;
	const char *link;

	if (!program->tried_debug) {
		program->tried_debug = true;
		link = dwelf_elf_gnu_debuglink(program->file.elf, &checksum);
		kt_program_open_debug(program, &program->debug, program->file.build_id,
				      link && !strchr(link, '/') ? link : "", checksum);
	}
	return program->debug.elf;
}

Elf_Scn *kt_find_section(Elf *elf, const char *name)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((section = elf_nextscn(elf, section))) {
		const char *found;
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    (found = elf_strptr(elf, names, header.sh_name)) && strcmp(found, name) == 0)
			break;
	}
	return section;
}

/* What the file has of a segment, from an address on. */
static struct kt_bytes segment_bytes(const struct kt_program *program, const GElf_Phdr *segment,
				     uint64_t address)
{
	struct kt_bytes bytes = image_of(program->file.elf);

	kt_take(&bytes, segment->p_offset);
	bytes.left = MIN(bytes.left, segment->p_filesz);
	kt_take(&bytes, address - segment->p_vaddr);
	return bytes;
}

static struct kt_bytes bytes_from(const struct kt_program *program, uint64_t address)
{
	for (size_t i = 0; i < program->segment_count; i++)
		if (address - program->segments[i].p_vaddr < program->segments[i].p_filesz)
			return segment_bytes(program, &program->segments[i], address);
	return (struct kt_bytes){ 0 };
}

const uint8_t *kt_program_bytes(const struct kt_program *program, uint64_t address, size_t bytes)
{
	struct kt_bytes found = bytes_from(program, address);

	return kt_take(&found, bytes);
}

bool kt_program_address(const struct kt_program *program, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < program->segment_count; i++) {
		const GElf_Phdr *segment = &program->segments[i];

		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_memsz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

/*
 * A debug file from objcopy has lost its segments' offsets. A linker puts each at the first offset
 * after the one before that is aligned as its address is. That can be repeated only as far as the
 * first writable segment, whose size in the file is lost too.
 */
static void restore_offsets(struct kt_program *program)
{
	uint64_t end = 0;

	for (size_t i = 0; i < program->segment_count; i++) {
		GElf_Phdr *segment = &program->segments[i];

		if (segment->p_flags & PF_W || !segment->p_align) {
			program->segment_count = i;
			break;
		}
		segment->p_offset = end + (segment->p_vaddr - end) % segment->p_align;
		segment->p_filesz = 0;
		end = segment->p_offset + segment->p_memsz;
	}
}

static void read_segments(struct kt_program *program)
{
	bool lacks_code = false;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(program->file.elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || program->segment_count == KT_MAX_SEGMENTS)
			continue;
		program->segments[program->segment_count++] = segment;
		lacks_code |= segment.p_flags & PF_X && segment.p_filesz < segment.p_memsz;
	}
	if (lacks_code && !kt_find_section(program->file.elf, ".text"))
		restore_offsets(program);
}

static bool open_go_table_in(struct kt_program *program, const char *section_name, bool searches)
{
	Elf_Scn *section = kt_find_section(program->file.elf, section_name);
	struct kt_go_table *go = &program->go;
	struct kt_bytes bytes;
	GElf_Shdr header;
	uint64_t address;

	if (!section || !gelf_getshdr(section, &header))
		return false;
	bytes = bytes_from(program, header.sh_addr);
	for (address = header.sh_addr; !kt_go_open(go, bytes.next, bytes.left); address += 8)
		if (!searches || !kt_take(&bytes, 8))
			return false;
	/* Newer releases of Go leave it out of the table. */
	for (size_t i = 0; go->version > 16 && i < program->segment_count; i++) {
		const GElf_Phdr *segment = &program->segments[i];

		if (segment->p_flags & PF_W)
			kt_go_find_text(go, address,
					segment_bytes(program, segment,
						      (segment->p_vaddr + 7) & ~UINT64_C(7)));
	}
	return true;
}

/* In a position-independent program, a C linker merges the table into another section. */
static void open_go_table(struct kt_program *program)
{
	if (!open_go_table_in(program, ".gopclntab", false) &&
	    !open_go_table_in(program, ".data.rel.ro.gopclntab", false) &&
	    kt_find_section(program->file.elf, ".go.buildinfo"))
		open_go_table_in(program, ".data.rel.ro", true);
}

bool kt_program_open(struct kt_program *program, int fd, const char *build_id,
		     kt_debug_file_fn *open_debug_file, void *context)
{
	GElf_Ehdr header;

	*program = (struct kt_program){ .open_debug_file = open_debug_file, .context = context };
	if (!open_elf(&program->file, fd, build_id))
		return false;
	if (gelf_getehdr(program->file.elf, &header)) {
		program->is_native = header.e_machine == KT_ELF_MACHINE &&
				     header.e_ident[EI_CLASS] == ELFCLASS64;
		program->entry_address = header.e_entry;
	}
	read_segments(program);
	open_go_table(program);
	return true;
}

void kt_program_close(struct kt_program *program)
{
	kt_table_free(&program->rules, free);
	if (program->cfi)
		dwarf_cfi_end(program->cfi);
	free(program->units);
	dwarf_end(program->dwarf);
	dwarf_end(program->shared_dwarf);
	free(program->symbols);
	elf_end(program->mini_debug);
	free(program->mini_debug_image);
	close_elf(&program->shared_debug);
	close_elf(&program->debug);
	close_elf(&program->file);
	*program = (struct kt_program){ 0 };
}
