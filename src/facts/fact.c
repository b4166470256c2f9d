#include "facts/fact.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "facts/capacity.h"
#include "facts/device_claim.h"
#include "rt/process_traits.h"

__attribute__((format(printf, 1, 2))) static char *format_text(const char *format, ...)
{
    return FORMATTED_BUFFER(format).data;
}

static char *find_root(void)
{
    const char *root = getenv("CHIPQ_SYSROOT");
    char *real = root && *root ? realpath(root, NULL) : NULL;

    return real ? real : string_copy(root ? root : "");
}

static char *read_file(const char *path)
{
    AUTO_BUFFER text = {0};

    if (!buffer_read_path(&text, path))
        return NULL;
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i])
            text.data[i] = '\n';
    return string_copy(text.len ? text.data : "");
}

static char *list_names(const char *path)
{
    DIR *dir = opendir(path);
    Buffer names = {0};

    if (!dir)
        return NULL;
    buffer_append(&names, "", 0);
    for (struct dirent *entry; (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            buffer_printf(&names, "%s\n", entry->d_name);
    closedir(dir);
    return names.data;
}

static char *read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t len = readlink(path, target, sizeof target);

    return len < 0 ? NULL : format_text("%.*s", (int)len, target);
}

static char *try_to_open(const char *node)
{
    AUTO_FD fd = open(node, O_RDWR | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return string_copy(errno == EBUSY ? FACT_IS_BUSY : NULL);
    return string_copy(fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) ? FACT_IS_FREE : NULL);
}

static void search_open_files(pid_t pid, const Strings *paths, Buffer *found)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/fd", pid);

    DIR *dir = opendir(path);

    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (!isdigit((unsigned char)*entry->d_name))
            continue;

        AUTO_BUFFER target = process_fd_target(pid, strtol(entry->d_name, NULL, 10));

        if (target.len > 0 && strings_contain(paths, target.data))
            buffer_printf(found, "%d %s\n", pid, target.data);
    }
    closedir(dir);
}

static char *find_openers(const char *list)
{
    AUTO_STRINGS paths = strings_split(list, "\n");
    DIR *processes = opendir("/proc");
    Buffer found = {0};

    if (!processes)
        return NULL;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && pid != getpid())
            search_open_files(pid, &paths, &found);
    }
    closedir(processes);
    return found.data;
}

/* Unlike F_GETLK, /proc/locks needs no right to open the file. "... WRITE 42 08:01:99 0 EOF" */
static char *find_locker(const char *path)
{
    AUTO_BUFFER locks = {0};
    AUTO_BUFFER file = {0};
    struct stat status;

    if (stat(path, &status) < 0 || !buffer_read_path(&locks, "/proc/locks") || locks.len == 0)
        return NULL;
    buffer_printf(&file, " %02x:%02x:%ju ", major(status.st_dev), minor(status.st_dev),
                  (uintmax_t)status.st_ino);

    char *found = strstr(locks.data, file.data);

    if (!found)
        return NULL;
    *found = '\0';
    return string_copy(strrchr(locks.data, ' '));
}

static char *find_owner(const char *pid)
{
    AUTO_BUFFER dir = {0};
    struct stat status;
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4096];

    buffer_printf(&dir, "/proc/%s", pid);
    if (stat(dir.data, &status) < 0)
        return NULL;
    if (getpwuid_r(status.st_uid, &entry, room, sizeof room, &user) == 0 && user)
        return format_text("user %s", user->pw_name);
    return format_text("uid %u", status.st_uid);
}

static char *find_claim(const char *subject)
{
    AUTO_BUFFER id = {0};
    const char *group = strchr(subject, '\n');
    RivalClaim rival;

    buffer_append(&id, subject, strcspn(subject, "\n"));
    if (!device_is_claimed(id.data, group ? group + 1 : NULL, &rival))
        return NULL;
    return format_text("%d %" PRId64, rival.pid, rival.job_id);
}

char *fact_find(FactKind kind, const char *subject)
{
    switch (kind) {
    case FACT_ROOT:
        return find_root();
    case FACT_VARIABLE:
        return string_copy(getenv(subject));
    case FACT_FILE:
        return read_file(subject);
    case FACT_NAMES:
        return list_names(subject);
    case FACT_LINK:
        return read_link(subject);
    case FACT_EXISTS:
        return string_copy(access(subject, F_OK) == 0 ? "" : NULL);
    case FACT_OPENS:
        return try_to_open(subject);
    case FACT_OPENERS:
        return find_openers(subject);
    case FACT_LOCKER:
        return find_locker(subject);
    case FACT_OWNER:
        return find_owner(subject);
    case FACT_CLAIM:
        return find_claim(subject);
    case FACT_CPUS:
        return format_text("%" PRId64, capacity_cpus());
    case FACT_MEMORY:
        return format_text("%" PRId64, capacity_memory());
    default:
        return NULL;
    }
}
