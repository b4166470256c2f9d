#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "archive/results.h"
#include "base/tree.h"
#include "proto/bundle.h"
#include "rt/clock.h"
#include "rt/fd.h"

/* The path under which the rank is to have that file, or NULL if it is not for this rank. */
static char *path_for_rank(const char *path, int rank)
{
    g_autofree char *suffix = name_for_rank("", rank);
    g_autofree char *own = name_for_rank(path, rank);

    if (g_str_has_suffix(path, suffix))
        return g_strndup(path, strlen(path) - strlen(suffix));
    return g_regex_match_simple("(\\" RESULTS_RANK_SUFFIX "\\d+|\\" RESULTS_ASIDE_SUFFIX ")$", path,
                                G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0) ||
                   lstat(own, &(struct stat){0}) == 0
               ? NULL
               : g_strdup(path);
}

static bool write_content(const FTSENT *found, FILE *out)
{
    static char block[RESULTS_BLOCK_SIZE];
    AUTO_FD fd = open(found->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    for (int64_t left = found->fts_statp->st_size; left > 0;) {
        ssize_t got = fd < 0 ? -1 : read(fd, block, MIN(left, RESULTS_BLOCK_SIZE));

        alarm(RESULTS_MAX_IDLE_S);
        if (got <= 0 || fwrite(block, 1, got, out) < (size_t)got)
            return false;
        left -= got;
    }
    return true;
}

/* Without holdings it is no result, and goes under its own name, below the prefix. */
static bool write_entry(Holdings *holdings, const char *prefix, size_t root_len,
                        const FTSENT *found, FILE *out)
{
    const struct stat *status = found->fts_statp;
    bool is_directory = found->fts_info == FTS_D;
    g_autofree char *path = is_directory || !holdings
                                ? g_strdup(found->fts_path)
                                : path_for_rank(found->fts_path, holdings->rank);
    g_autofree char *target = g_file_read_link(found->fts_path, NULL);

    if (!path || !(is_directory || S_ISREG(status->st_mode) || target))
        return true;

    g_autofree char *result = g_strconcat(prefix, path + root_len, NULL);

    if (!is_directory && holdings)
        holdings_add(holdings,
                     &(ResultFile){result, status->st_mode, status->st_size,
                                   .time_ns = timespec_ns(status->st_mtim)},
                     status->st_ino);
    alarm(RESULTS_MAX_IDLE_S);
    return bundle_write(out, &(BundleEntry){holdings ? path + root_len : result, status->st_mode,
                                            status->st_size, status->st_mtim, target}) &&
           (!S_ISREG(status->st_mode) || write_content(found, out));
}

/* All but the end of its bundle. */
static bool write_root(Holdings *holdings, const char *prefix, const char *root, FILE *out,
                       Error **err)
{
    g_autoptr(FTS) walk = access(root, F_OK) == 0 ? tree_walk(root, FTS_COMFOLLOW) : NULL;

    for (const FTSENT *found; walk && (found = fts_read(walk));) {
        errno = found->fts_errno;
        if (found->fts_info == FTS_DNR || found->fts_info == FTS_NS || found->fts_info == FTS_ERR ||
            (found->fts_info != FTS_DP && !write_entry(holdings, prefix, strlen(root), found, out)))
            return fail_errno(err, "cannot send %s", found->fts_path);
    }
    return true;
}

/* One bundle, with a folder for each. */
static bool write_followed(char **followed, FILE *out, Error **err)
{
    bundle_write(out, &(BundleEntry){"", .mode = S_IFDIR | 0755});
    for (; *followed; followed += 2) {
        g_autofree char *folder = g_strconcat("/", followed[0], NULL);

        bundle_write(out, &(BundleEntry){folder, .mode = S_IFDIR | 0755});
        if (!write_root(NULL, folder, followed[1], out, err))
            return false;
    }
    bundle_write(out, &(BundleEntry){0});
    return true;
}

/* The rank starts at the end of the last bundle, so what it has been sent is recorded before that.
 */
bool results_restore(Holdings *holdings, char **followed, FILE *out, Error **err)
{
    const char *const roots[][2] = {{RESULTS_JOB, holdings->job_dir},
                                    {RESULTS_COPY, holdings->copy}};

    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        if (!*roots[i][1])
            continue;
        if (!write_root(holdings, roots[i][0], roots[i][1], out, err) ||
            !holdings_save(holdings, err))
            return false;
        bundle_write(out, &(BundleEntry){0});
    }
    return (!*followed || write_followed(followed, out, err)) &&
           (fflush(out) == 0 || fail_errno(err, "cannot send the results"));
}
