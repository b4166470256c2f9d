#include "init/agent/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "proto/agent.h"
#include "proto/host.h"
#include "rt/directory.h"

/* In a workspace: a link to the spool of the attempt that has it. */
#define OWNER "spool"

bool rank_start_parse(const char *text, RankStart *start)
{
    Line line;

    buffer_printf(&start->storage, "%s\n", text);
    line_next(&start->storage, &(size_t){0}, &line);
    *start = (RankStart){start->storage,
                         line_get(&line, "workspace", NULL),
                         line_get(&line, "job_dir", NULL),
                         line_get(&line, "copy", NULL),
                         line_get(&line, "snapshot", NULL),
                         line_get(&line, "rank0", NULL),
                         line_get(&line, "host", NULL),
                         line_get(&line, "boot", NULL),
                         line_get_int(&line, "size", 0)};
    errno = EINVAL;
    return start->workspace && start->rank0 && start->host && start->size > 0;
}

bool rank_start_read(const Spool *spool, RankStart *start)
{
    AUTO_BUFFER text = {0};

    return buffer_read_path(&text, spool_path(spool, RANK_START)) &&
           rank_start_parse(text.data, start);
}

void rank_start_clear(RankStart *start)
{
    buffer_free(&start->storage);
}

Buffer root_of(const char *spool)
{
    const char *slash = strrchr(spool, '/');
    Buffer root = {0};

    buffer_append(&root, spool, slash ? (size_t)(slash - spool) : 0);
    return root;
}

int root_lock(const char *spool)
{
    AUTO_BUFFER path = root_of(spool);

    buffer_printf(&path, "/" HOST_LOCK);

    int fd = open(path.data, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0 && flock(fd, LOCK_EX) < 0)
        close_fd(&fd);
    return fd;
}

/* Its spool; or "" if it has none. */
static Buffer find_owner(const char *workspace)
{
    AUTO_BUFFER link = {0};
    char target[PATH_MAX];
    Buffer owner = {0};

    buffer_printf(&link, "%s/" OWNER, workspace);

    ssize_t len = readlink(link.data, target, sizeof target);

    buffer_append(&owner, target, len > 0 ? len : 0);
    return owner;
}

static bool put_away(const char *workspace, const char *spool)
{
    AUTO_BUFFER kept = {0};

    buffer_printf(&kept, "%s/" SPOOL_WORKSPACE, spool);
    return directory_make(spool, 0700) && rename(workspace, kept.data) == 0;
}

bool workspace_enter(const Spool *spool, const RankStart *start)
{
    AUTO_BUFFER owner = find_owner(start->workspace);
    AUTO_BUFFER parent = root_of(start->copy ? start->copy : "");
    AUTO_STRINGS paths = {0};

    strings_printf(&paths, "%s/" OWNER, start->workspace);
    strings_printf(&paths, "%s/empty", start->workspace);
    if (strcmp(owner.data, spool->directory) != 0 &&
        ((owner.len > 0 && !put_away(start->workspace, owner.data)) ||
         !directory_make(start->workspace, 0700) || symlink(spool->directory, paths.items[0]) < 0))
        return false;
    return directory_make(start->copy ? parent.data : paths.items[1], 0777) &&
           (!start->job_dir || directory_make(start->job_dir, 0777));
}

/* glob() would take the spool's own path for a pattern. */
static bool has_any(const Spool *spool, const char *name)
{
    AUTO_STRINGS found = {0};

    if (chdir(spool->directory) == 0)
        found = strings_glob("*.%s", name);
    return found.count > 0;
}

void workspace_leave(const Spool *spool, const RankStart *start)
{
    AUTO_FD lock = root_lock(spool->directory);
    AUTO_BUFFER owner = find_owner(start->workspace);

    unlink(spool_path(spool, RANK_LAUNCH));
    if (has_any(spool, RANK_LAUNCH))
        return;
    if (strcmp(owner.data, spool->directory) == 0)
        put_away(start->workspace, spool->directory);
    close_fd(&lock);
    if (!has_any(spool, RANK_RESULTS))
        directory_delete(spool->directory);
}
