#include "job/claim.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/places.h"

/*
 * A note is a link whose target is the holder. Its name has the directory's real path, as a hash,
 * and its inode and time of birth, which another directory at that path would not have.
 */
static char *note_of(const char *state_dir, const char *directory)
{
    g_autofree char *real = realpath(directory, NULL);
    struct statx status = {0};

    if (!real || statx(AT_FDCWD, real, 0, STATX_INO | STATX_BTIME, &status) < 0)
        return NULL;
    return g_strdup_printf("%s/" PLACE_CLAIMS "/%08x.%" PRIu64 ".%" PRId64 ".%" PRIu32, state_dir,
                           g_str_hash(real), (uint64_t)status.stx_ino,
                           (int64_t)status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
}

bool claim_add(const char *state_dir, const char *directory, const char *holder)
{
    g_autofree char *note = note_of(state_dir, directory);

    if (note)
        unlink(note);
    return note && symlink(holder, note) == 0;
}

char *claim_holder(const char *state_dir, const char *directory)
{
    g_autofree char *note = note_of(state_dir, directory);

    return note ? g_file_read_link(note, NULL) : NULL;
}
