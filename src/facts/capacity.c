#include "facts/capacity.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spawner.h"
#include "rt/buffer.h"

enum {
    ONE_CORE = 1000
};

char *cgroup_mount_point(const char *controller)
{
    Buffer path = {0};

    if (!controller && access(CGROUPS "/cgroup.controllers", F_OK) == 0)
        return string_copy(CGROUPS);
    buffer_printf(&path, CGROUPS "/%s", controller ? controller : "unified");
    return path.data;
}

char *cgroup_from_listing(const char *listing, const char *controller)
{
    AUTO_STRINGS lines = strings_split(listing, "\n");

    for (size_t i = 0; i < lines.count; i++) {
        char *path = lines.items[i]; /* id:controllers:path */

        strsep(&path, ":");

        const char *names = strsep(&path, ":");
        AUTO_STRINGS controllers = strings_split(names, ",");
        Buffer dir = {0};

        if (!path || (controller ? !strings_contain(&controllers, controller) : *names))
            continue;

        char *mount = cgroup_mount_point(controller);

        path += *path == '/';
        buffer_printf(&dir, "%s%s%s", mount, *path ? "/" : "", path);
        free(mount);
        return dir.data;
    }
    return NULL;
}

char *cgroup_own(const char *controller)
{
    AUTO_BUFFER listing = {0};

    buffer_read_path(&listing, "/proc/self/cgroup");
    return cgroup_from_listing(listing.data, controller);
}

/* The number at that position in the file, or 0 for "max", -1 and a missing file. */
static int64_t read_limit(const char *dir, const char *file, size_t position)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER text = {0};

    buffer_printf(&path, "%s/%s", dir, file);
    buffer_read_path(&text, path.data);

    AUTO_STRINGS words = strings_split(text.data, " ");
    int64_t value = position < words.count ? strtoll(words.items[position], NULL, 10) : 0;

    return value > 0 ? value : 0;
}

static int64_t memory_limit_of(const char *dir)
{
    int64_t limit = read_limit(dir, "memory.max", 0);

    return limit ? limit : read_limit(dir, "memory.limit_in_bytes", 0);
}

static int64_t cpu_limit_of(const char *dir)
{
    int64_t quota = read_limit(dir, "cpu.max", 0);
    bool is_v2 = quota > 0;

    if (!is_v2)
        quota = read_limit(dir, "cpu.cfs_quota_us", 0);
    if (quota == 0 || quota > INT64_MAX / ONE_CORE)
        return 0;

    int64_t period =
        is_v2 ? read_limit(dir, "cpu.max", 1) : read_limit(dir, "cpu.cfs_period_us", 0);

    return period ? quota * ONE_CORE / period : 0;
}

static int64_t tightest(int64_t result, const char *controller,
                        int64_t (*limit_of)(const char *dir))
{
    char *dir = cgroup_own(controller);

    if (!dir)
        dir = cgroup_own(NULL);
    for (; dir && strncmp(dir, CGROUPS, strlen(CGROUPS)) == 0; *strrchr(dir, '/') = '\0') {
        int64_t limit = limit_of(dir);

        if (limit > 0 && limit < result)
            result = limit;
    }
    free(dir);
    return result;
}

int64_t capacity_cpus(void)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t limit = tightest(cores * ONE_CORE, "cpu", cpu_limit_of);

    return limit > ONE_CORE ? limit : ONE_CORE;
}

int64_t capacity_memory(void)
{
    return tightest((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), "memory",
                    memory_limit_of);
}
