#include "base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>

static int compare_names(const void *a, const void *b)
{
    const char *left = *(char *const *)a;
    const char *right = *(char *const *)b;

    /* Not strverscmp(), which would misorder the hexadecimal of PCI addresses. */
    return strlen(left) != strlen(right) ? (int)(strlen(left) - strlen(right))
                                         : strcmp(left, right);
}

void names_sort(GStrv names)
{
    qsort(names, g_strv_length(names), sizeof *names, compare_names);
}

GStrv directory_names(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new();

    for (const char *name; dir && (name = g_dir_read_name(dir));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_add(names, NULL);
    names_sort((GStrv)names->pdata);
    return (GStrv)g_ptr_array_free(names, false);
}

FTS *tree_walk(const char *root, int options)
{
    return fts_open((char *[]){(char *)root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | options, NULL);
}

const char *path_within(const char *root, const char *path)
{
    const char *rest = g_str_has_prefix(path, root) ? path + strlen(root) : NULL;

    if (!rest || g_str_has_suffix(root, "/"))
        return rest;
    return *rest && *rest != '/' ? NULL : rest + (*rest == '/');
}

static bool remove_entry(int parent, const char *name, const char *path, Error **err);

static bool empty_directory(int parent, const char *name, const char *path, Error **err)
{
    bool emptied = true;

    fchmodat(parent, name, 0700, 0);

    DIR *dir = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));

    if (!dir)
        return errno == ENOENT || fail(err, ERROR_SYSTEM, "cannot look into %s", path);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        g_autofree char *inner = g_build_filename(path, entry->d_name, NULL);

        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            emptied &= remove_entry(dirfd(dir), entry->d_name, inner, emptied ? err : NULL);
    }
    closedir(dir);
    return emptied;
}

/* rmdir() goes first, since it tells a mount point, bind mounts too, from a full directory. */
static bool remove_entry(int parent, const char *name, const char *path, Error **err)
{
    if (unlinkat(parent, name, 0) == 0 ||
        (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0))
        return true;
    if (errno == ENOTEMPTY) {
        if (!empty_directory(parent, name, path, err))
            return false;
        if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
            return true;
    }
    return errno == ENOENT || fail_errno(err, "cannot delete %s", path);
}

bool tree_remove(const char *path, Error **err)
{
    return remove_entry(AT_FDCWD, path, path, err);
}

bool file_copy_content(int in, int out)
{
    ssize_t sent;

    while ((sent = sendfile(out, in, NULL, G_MAXINT)) > 0)
        continue;
    return sent == 0;
}
