/* Reading a snapshot out: into a directory, or as a bundle. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "archive/archive.h"
#include "base/units.h"
#include "proto/bundle.h"

enum {
    /* What each entry counts for beside its content, as in the tar file itself. */
    ENTRY_COST = 512,
    OPTIONS = ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
              ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME,
};

bool check_entry_limits(ArchiveEntry *entry, int64_t limit, int64_t *size, Error **err)
{
    mode_t type = archive_entry_filetype(entry);
    g_autofree char *most = NULL;

    if (archive_entry_hardlink(entry) || (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return fail(err, ERROR_INVALID, "%s is not a file, a directory or a symbolic link",
                    archive_entry_pathname(entry));
    if (archive_entry_size(entry) <= limit - ENTRY_COST - *size) {
        *size += ENTRY_COST + archive_entry_size(entry);
        return true;
    }
    most = format_size(limit);
    return fail(err, ERROR_TOO_LARGE, "it is larger than the snapshot_limit, %s", most);
}

static bool snapshot_refuse(Archive *in, Error **err)
{
    return fail(err, ERROR_INVALID, "the snapshot is damaged: %s", archive_error_string(in));
}

static bool extract_all(Archive *in, int64_t limit, Error **err)
{
    g_autoptr(Archive) out = archive_write_disk_new();
    time_t now = time(NULL);
    int64_t size = 0;
    int result;

    archive_write_disk_set_options(out, OPTIONS);
    for (ArchiveEntry *entry; (result = archive_read_next_header(in, &entry)) == ARCHIVE_OK;) {
        bool is_directory = archive_entry_filetype(entry) == AE_IFDIR;

        if (!check_entry_limits(entry, limit, &size, err))
            return false;
        archive_entry_set_perm(entry,
                               (archive_entry_perm(entry) & 0777) | (is_directory ? 0700 : 0));
        /* One time for all, or make would take the order of their names for a reason to rebuild. */
        archive_entry_set_mtime(entry, now, 0);
        if (archive_read_extract2(in, entry, out) != ARCHIVE_OK)
            return fail(err, ERROR_INVALID, "%s: %s", archive_entry_pathname(entry),
                        archive_errno(in) > 0 && archive_errno(in) != ELOOP
                            ? g_strerror(archive_errno(in))
                            : archive_error_string(in));
    }
    if (result != ARCHIVE_EOF)
        return snapshot_refuse(in, err);
    return archive_write_close(out) == ARCHIVE_OK ||
           fail(err, ERROR_SYSTEM, "%s", archive_error_string(out));
}

/* The job need not wait for this, but a retry after a power cut must not find empty files. */
void sync_behind(void)
{
    if (fork() == 0)
        _exit(syncfs(open(".", O_RDONLY | O_CLOEXEC)) < 0);
}

Archive *snapshot_open(const char *path, Error **err)
{
    g_autoptr(Archive) in = archive_read_new();

    archive_read_support_format_tar(in);
    if (access(path, R_OK) < 0)
        fail_errno(err, "cannot read %s", path);
    else if (archive_read_open_filename(in, path, BLOCK_SIZE) != ARCHIVE_OK)
        snapshot_refuse(in, err);
    return *err ? NULL : g_steal_pointer(&in);
}

bool unpack(int64_t limit, const char *snapshot, const char *directory, Error **err)
{
    g_autoptr(Archive) in = snapshot_open(snapshot, err);

    if (!in)
        return false;
    umask(022);
    if (mkdir(directory, 0755) < 0 || chdir(directory) < 0)
        return fail_errno(err, "cannot create %s", directory);
    if (!extract_all(in, limit, err))
        return false;
    sync_behind();
    return true;
}

static bool copy_content(Archive *in)
{
    static char block[BLOCK_SIZE];
    la_ssize_t got;

    while ((got = archive_read_data(in, block, sizeof block)) > 0)
        if (fwrite(block, 1, got, stdout) < (size_t)got)
            return false;
    return got == 0;
}

bool bundle(int64_t limit, const char *snapshot, Error **err)
{
    g_autoptr(Archive) in = snapshot_open(snapshot, err);
    BundleEntry next = {"", AE_IFDIR | 0755, .time.tv_sec = time(NULL)};
    int64_t size = 0;
    int result = ARCHIVE_OK;

    if (!in)
        return false;
    bundle_write(stdout, &next);
    for (ArchiveEntry *entry;
         result == ARCHIVE_OK && (result = archive_read_next_header(in, &entry)) == ARCHIVE_OK;) {
        if (!check_entry_limits(entry, limit, &size, err))
            return false;
        next = (BundleEntry){archive_entry_pathname(entry), archive_entry_mode(entry),
                             archive_entry_size(entry), next.time, archive_entry_symlink(entry)};
        if (!bundle_write(stdout, &next) || !copy_content(in))
            result = ARCHIVE_FATAL;
    }
    if (result != ARCHIVE_EOF && !ferror(stdout))
        return snapshot_refuse(in, err);
    return (result == ARCHIVE_EOF && bundle_write(stdout, &(BundleEntry){0}) &&
            fflush(stdout) == 0) ||
           fail_errno(err, "cannot pass the snapshot on");
}
