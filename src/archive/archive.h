/* Snapshots are tar files of directories, regular files and symbolic links. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

enum {
    BLOCK_SIZE = 256 * 1024
};

typedef struct archive Archive;
typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

/* A writer of that format, which has yet to be opened. */
Archive *snapshot_writer_new(void);
/* A reader. */
Archive *snapshot_open(const char *path, Error **err);

/*
 * Writes a snapshot of the current directory to standard output. Standard input lists its entries,
 * each as its name, the path to read and a link's target (or nothing), with a NUL after each. Equal
 * content, names and modes give equal bytes.
 */
bool pack(Error **err);

/* These store a snapshot in the directory, synced and named by its SHA-256, which they return. */

/* Of the tar on standard input. */
char *store(int64_t limit, const char *directory, Error **err);
/* Of the zip on standard input, which is refused if it is broken or leads out of its folder. */
char *unzip(int64_t limit, const char *directory, Error **err);
/* Of other snapshots: the first as it is, unless it is "", and number N of the rest in FOLDER/N. */
char *merge(int64_t limit, const char *directory, const char *folder, char **snapshots,
            Error **err);

/* Has the current directory's file system synced, without waiting for that. */
void sync_behind(void);

/* Makes a new directory of a snapshot, and writes nothing outside it, whatever that says. */
bool unpack(int64_t limit, const char *snapshot, const char *directory, Error **err);

/*
 * Leaves in each copy of the snapshot only what its job has written, other than caches and virtual
 * environments. A copy with nothing left is deleted. Standard input lists the copies, with a NUL
 * after each. Never follows a link or enters a mount.
 */
bool prune(const char *snapshot, Error **err);
/*
 * Gives a new copy, or the directory that stands for it at home, what a job has written in an old
 * one: all that prune() would leave. The snapshot is the old one's, or "". Each
 * copy is named with the directory in it where its job starts, and those two are to correspond.
 * Writes through no link.
 */
bool carry(const char *snapshot, const char *old_copy, const char *old_start, const char *copy,
           const char *start, Error **err);
/* Writes a snapshot to standard output as in proto/bundle.h. */
bool bundle(int64_t limit, const char *snapshot, Error **err);

/* Checks the entry's kind, and adds what it takes to *size, within the limit. */
bool check_entry_limits(ArchiveEntry *entry, int64_t limit, int64_t *size, Error **err);
