/* SPDX-License-Identifier: MIT */
/*
 * A folder of numbered snapshots, kept within limits as 'kutap record --snapshot' keeps it.
 *
 * For DIR/NAME.kutap they are DIR/NAME.000001.kutap and so on. A file gets its name only once it is
 * whole and on the disk, and never replaces or follows what has that name. The hidden file
 * DIR/.NAME.snapshots lists them: only those are ever evicted, the limits outlast a restart, and
 * several processes may share the folder. If DIR is removed or moved, it is made again.
 *
 * The oldest are evicted first, but a trigger never evicts a snapshot that was asked for. Any user
 * can make marks, so where a trigger is on marks or intervals, their snapshots get half of each
 * limit. One user gets half of that, and evicts only their own. Where there are other triggers,
 * the snapshots that were asked for leave them a quarter of the rest.
 *
 * A folder is independent of any recorder, so the thread that writes snapshots can own it.
 * Messages call the options by the command's names, such as --max-size for max_bytes.
 */
#ifndef KUTAP_FOLDER_H
#define KUTAP_FOLDER_H

#include <kutap/export.h>

struct kutap_folder;

/* Without these, snapshots are the caller's, with mode 0600. */
#define KUTAP_FOLDER_SET_UID 0x1 /* give them to uid */
#define KUTAP_FOLDER_SET_GID 0x2 /* let gid read them */

/* Only the context need outlive the call. */
struct kutap_folder_options {
	size_t size;
	uint64_t max_snapshots; /* 0 for no limit; not 1 where a trigger is on marks */
	uint64_t max_bytes; /* of all together; 0 for no limit */
	const char *const *triggers; /* the recorder's, which decide how the limits are shared */
	size_t trigger_count;
	kutap_note_fn *on_note; /* is told of lesser failures, such as to remove a file */
	void *context;
	uint64_t flags;
	uint32_t uid;
	uint32_t gid;
};

/*
 * Checks that snapshots can be written beside the path, and leaves nothing there. DIR must exist.
 * -EINVAL says that the path or the options could not work on any disk.
 */
KUTAP_API int kutap_folder_open(const char *path, const struct kutap_folder_options *options,
				struct kutap_folder **folder, struct kutap_error *error);
KUTAP_API void kutap_folder_close(struct kutap_folder *folder);

/* Replaces all the options, or on failure none. They apply from the next snapshot on. */
KUTAP_API int kutap_folder_set_options(struct kutap_folder *folder,
				       const struct kutap_folder_options *options,
				       struct kutap_error *error);

/* Owned by the folder, and kept up to date by each call on it. */
struct kutap_folder_state {
	const char *path; /* absolute: DIR, or where it was moved to if it cannot be made again */
	const char *last_path; /* of the last snapshot that this handle added, or empty */
	uint64_t max_snapshot_bytes; /* that the smallest share of max_bytes holds, or UINT64_MAX */
};

KUTAP_API const struct kutap_folder_state *kutap_folder_status(const struct kutap_folder *folder);

struct kutap_folder_add_options {
	size_t size;
	const struct kutap_firing *firing; /* that caused the snapshot; NULL if it was asked for */
	uint64_t expected_bytes; /* an estimate of its size, for the check of free space */
};

/*
 * Writes the whole file, as kutap_snapshot_write() or kutap_recorder_snapshot() does. It must not
 * close the descriptor or change the folder. Returns 0 or a negative errno. The error may be NULL.
 */
typedef int kutap_write_fn(int fd, void *context, struct kutap_error *error);

/*
 * Has the next snapshot written, names it, and then evicts what the limits require. It blocks on
 * the disk. A failure, the callback's included, leaves no new snapshot and evicts none.
 *
 * -EFBIG: it alone is larger than its share. -EDQUOT: its share is taken by snapshots that it may
 * not evict. -ENOSPC: a trigger's snapshot would leave less free than both 5% and 1 GiB. The disk
 * can give these codes too. -EINVAL: a mark fired, but none of the folder's triggers is on marks.
 */
KUTAP_API int kutap_folder_add(struct kutap_folder *folder,
			       const struct kutap_folder_add_options *options,
			       kutap_write_fn *write_file, void *context,
			       struct kutap_error *error);

/*
 * Has one more file written beside a snapshot, such as its report. It is named with the suffix,
 * a dot and up to 8 small letters or digits, in place of ".kutap". It counts as part of the
 * snapshot and is evicted with it, or in its place if that has been taken away.
 *
 * -ENOENT: the snapshot is gone. -EEXIST: it has such a file, or the name is taken. -EDQUOT: only
 * evicting it or newer snapshots would make room. -ENOSPC: as for a trigger's snapshot.
 */
KUTAP_API int kutap_folder_attach(struct kutap_folder *folder, const char *snapshot_path,
				  const char *suffix, kutap_write_fn *write_file, void *context,
				  struct kutap_error *error);

#endif
