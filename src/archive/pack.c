#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "archive/archive.h"
#include "rt/buffer.h"

Archive *snapshot_writer_new(void)
{
    Archive *out = archive_write_new();

    /* Unlike pax, this format takes a name as bytes, in whatever encoding it is. */
    archive_write_set_format_gnutar(out);
    archive_write_set_bytes_per_block(out, BLOCK_SIZE);
    archive_write_set_bytes_in_last_block(out, 1);
    return out;
}

static bool refuse_output(Archive *out, Error **err)
{
    return fail(err, ERROR_SYSTEM, "cannot write the snapshot: %s", archive_error_string(out));
}

/* A file that grows meanwhile is taken as it was. One that shrinks would be made up. */
static bool copy_content(Archive *out, int fd, const char *path, off_t size, Error **err)
{
    static char block[BLOCK_SIZE];

    for (ssize_t got; size > 0; size -= got) {
        got = read(fd, block, MIN(size, BLOCK_SIZE));
        if (got < 0)
            return fail_errno(err, "cannot read %s", path);
        if (got == 0)
            return fail(err, ERROR_CONFLICT, "%s was being rewritten while it was read", path);
        if (archive_write_data(out, block, got) < 0)
            return refuse_output(out, err);
    }
    return true;
}

static bool add(Archive *out, const char *name, const char *path, const char *target, Error **err)
{
    g_autoptr(ArchiveEntry) entry = archive_entry_new();
    AUTO_FD fd = *target ? -1 : open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status = {.st_mode = S_IFLNK | 0777};

    if (!*target && (fd < 0 || fstat(fd, &status) < 0))
        return fail_errno(err, "cannot read %s", path);
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, status.st_mode & (S_IFMT | 0777));
    archive_entry_set_size(entry, S_ISREG(status.st_mode) ? status.st_size : 0);
    if (*target)
        archive_entry_set_symlink(entry, target);
    if (archive_write_header(out, entry) < ARCHIVE_WARN)
        return refuse_output(out, err);
    return copy_content(out, fd, path, archive_entry_size(entry), err);
}

static const char *next_field(const Buffer *list, size_t *at)
{
    const char *field = list->data + MIN(*at, list->len);

    *at += strlen(field) + 1;
    return field;
}

bool pack(Error **err)
{
    g_autoptr(Archive) out = snapshot_writer_new();
    AUTO_BUFFER list = {0};

    if (!buffer_read_file(&list, STDIN_FILENO, 0))
        return fail_errno(err, "cannot read the list of files");
    if (archive_write_open_fd(out, STDOUT_FILENO) != ARCHIVE_OK)
        return refuse_output(out, err);
    for (size_t at = 0; at < list.len;) {
        const char *name = next_field(&list, &at);
        const char *path = next_field(&list, &at);

        if (!add(out, name, path, next_field(&list, &at), err))
            return false;
    }
    return archive_write_close(out) == ARCHIVE_OK || refuse_output(out, err);
}
