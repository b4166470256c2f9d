#include "engine/local/cgroup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

enum {
    STALE_AFTER_S = 60
};

char *cgroup_twin(const char *dir, const char *controller)
{
    g_autofree char *from = cgroup_mount_point(NULL);
    g_autofree char *to = cgroup_mount_point(controller);

    return g_strconcat(to, dir + strlen(from), NULL);
}

bool cgroup_write(const char *dir, const char *file, Error **err, const char *format, ...)
{
    g_autofree char *path = g_build_filename(dir, file, NULL);
    g_autofree char *text = FORMATTED(format);
    AUTO_FD fd = open(path, O_WRONLY | O_CLOEXEC);

    return (fd >= 0 && write(fd, text, strlen(text)) >= 0) ||
           fail_errno(err, "cannot write to %s", path);
}

static GStrv children_of(const char *dir)
{
    g_autoptr(GDir) entries = g_dir_open(dir, 0, NULL);
    GStrv children = g_new0(char *, 1);

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(dir, name, NULL);

        if (g_file_test(path, G_FILE_TEST_IS_DIR))
            strv_append(&children, path);
    }
    return children;
}

void cgroup_collect(const char *dir, GHashTable *pids)
{
    g_autofree char *text = text_read(dir, "cgroup.procs");
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 0);
    g_auto(GStrv) children = children_of(dir);

    for (char **line = lines; *line; line++)
        g_hash_table_add(pids, GINT_TO_POINTER(g_ascii_strtoll(*line, NULL, 10)));
    for (char **child = children; *child; child++)
        cgroup_collect(*child, pids);
}

bool cgroup_is_populated(const char *dir)
{
    g_autofree char *events = text_read(dir, "cgroup.events");

    return events && strstr(events, "populated 1");
}

void cgroup_remove(const char *dir)
{
    /* If a scope's cgroup goes before systemd has seen it empty, the unit stays active for ever. */
    if (g_str_has_suffix(dir, ".scope") || rmdir(dir) == 0)
        return;

    g_auto(GStrv) children = children_of(dir);

    for (char **child = children; *child; child++)
        cgroup_remove(*child);
    rmdir(dir);
}

void cgroup_remove_stale(const char *dir, const char *prefix)
{
    g_autofree char *start = g_build_filename(dir, prefix, NULL);
    g_auto(GStrv) children = children_of(dir);
    struct stat status;

    for (char **child = children; *child; child++)
        if (g_str_has_prefix(*child, start) && !g_str_has_suffix(*child, ".scope") &&
            stat(*child, &status) == 0 && status.st_mtime < time(NULL) - STALE_AFTER_S)
            rmdir(*child);
}
