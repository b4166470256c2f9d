#include "job/file/defaults.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/fields.h"
#include "job/file/job_file.h"
#include "job/flags.h"

static bool has_entry(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return lstat(path, &(struct stat){0}) == 0;
}

static void add_note(GStrv *notes, const char *directory, const char *name, const char *why)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *note = g_strdup_printf("%s is not read: %s", path, why);

    strv_append(notes, note);
}

/* The directory that has the file; or NULL. */
static char *find_directory(GStrv *notes)
{
    g_autofree char *directory = getcwd(NULL, 0);

    while (directory && !has_entry(directory, DEFAULTS_FILE)) {
        char *slash = strrchr(directory, '/');

        if (has_entry(directory, ".git")) {
            if (has_entry(directory, ".chipq.yml"))
                add_note(notes, directory, ".chipq.yml", "rename it to " DEFAULTS_FILE);
            return NULL;
        }
        /* Above a home, every name may be one for an automounter to ask the network about. */
        if (!slash || !slash[1] || g_str_equal(directory, g_get_home_dir()))
            return NULL;
        slash[slash == directory] = '\0';
    }
    return g_steal_pointer(&directory);
}

/* Where each user has a group of their own, a umask of 002 is usual, and lets nobody in. */
static bool is_own_group(gid_t id)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = user && user->pw_gid == id ? getgrgid(id) : NULL;

    if (!group || !g_str_equal(group->gr_name, user->pw_name))
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (!g_str_equal(*member, user->pw_name))
            return false;
    return true;
}

static bool is_strangers(const struct stat *status)
{
    return status->st_uid != geteuid() && status->st_uid != 0;
}

/* Such a file runs commands as the user, with `setup` and `notify`. NULL if it can be trusted. */
static const char *find_doubt(const char *directory, const char *path, const struct stat *file)
{
    struct stat entry, folder;

    if (lstat(path, &entry) < 0 || is_strangers(&entry) || is_strangers(file))
        return "it is another user's; if you trust it, name it with -f";
    if (stat(directory, &folder) < 0 || (folder.st_mode & S_IWOTH))
        return "anyone may write to its directory; change that with chmod o-w, or name it with -f";
    if ((file->st_mode & S_IWOTH) || ((file->st_mode & S_IWGRP) && !is_own_group(file->st_gid)))
        return "other users may write to it; change that with chmod go-w, or name it with -f";
    return S_ISREG(file->st_mode) ? NULL : "it is not a file";
}

static Spec *read_spec(int fd, const char *path, const char *directory, Error **err)
{
    g_autoptr(GString) text = yaml_read_open(fd, path, err);
    g_autoptr(YamlFile) file = text ? yaml_file_parse_all(text, path, err) : NULL;
    g_autoptr(Draft) draft = draft_new(directory, NULL);

    if (!file || file->documents->len == 0)
        return NULL;
    job_file_read_own(draft, file);
    return draft_finish(draft, err);
}

Defaults *defaults_load(GStrv *notes, Error **err)
{
    g_autofree char *directory = find_directory(notes);

    if (!directory)
        return NULL;

    g_autofree char *path = g_build_filename(directory, DEFAULTS_FILE, NULL);
    struct stat status, opened;

    /* For a link to nothing, the error comes from opening it. */
    if (stat(path, &status) < 0)
        status = (struct stat){.st_mode = S_IFREG};

    const char *doubt = find_doubt(directory, path, &status);
    AUTO_FD fd = doubt ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, &opened) < 0 || opened.st_ino != status.st_ino ||
                    opened.st_dev != status.st_dev))
        doubt = "it has just been replaced";
    if (doubt) {
        add_note(notes, directory, DEFAULTS_FILE, doubt);
        return NULL;
    }

    Spec *spec = read_spec(fd, path, directory, err);

    return spec ? g_memdup2(&(Defaults){g_steal_pointer(&path), g_steal_pointer(&directory), spec},
                            sizeof(Defaults))
                : NULL;
}

void defaults_free(Defaults *defaults)
{
    g_free(defaults->path);
    g_free(defaults->directory);
    spec_free(defaults->spec);
    g_free(defaults);
}

static bool is_one_of(const Field *field, const char *const *names)
{
    return g_strv_contains(names, field->name);
}

/* A project may say how its sweeps or containers are to run, and have other jobs too. */
static bool is_idle(const Field *field, const Spec *job)
{
    if (job->tty && is_one_of(field, (const char *[]){"sweep", "max_running", "retries", NULL}))
        return true;
    if (field->group == container_group)
        return !job->container.image;
    if (is_one_of(field, (const char *[]){"project", "zone", NULL}))
        return !job->tpu_name;
    if (g_str_equal(field->name, "max_running"))
        return !job->sweep;
    if (g_str_equal(field->name, "in_place"))
        return !job->sweep || job->working_dir;
    if (g_str_equal(field->name, "link"))
        return !job->working_dir && (!job->sweep || job->in_place);
    if (g_str_equal(field->name, "fetch_job_dir"))
        return !job->job_dir;
    return false;
}

/* The default says in one way what the job says in another. */
static bool is_contradicted(const Field *field, const Spec *job, const json_t *given)
{
    if (g_str_equal(field->name, "working_dir"))
        return job->in_place;
    if (is_one_of(field, (const char *[]){"hosts", "roles", "node", NULL}))
        return json_has(given, "hosts") || job->roles || job->nodes || job->tpu;
    return g_str_equal(field->name, "shell");
}

static Spec *combine(const json_t *beneath, const json_t *above, Error **err)
{
    g_autoptr(Spec) spec = spec_new();

    return flags_apply(beneath, spec, err) && flags_apply_adding_secrets(above, spec, err)
               ? g_steal_pointer(&spec)
               : NULL;
}

/* Only a link within the copy can be made. */
static void keep_links_within(json_t *links, const char *working_dir)
{
    g_autofree char *root = realpath(working_dir, NULL);

    for (size_t i = json_array_size(links); root && i-- > 0;) {
        g_autofree char *path = json_dup_bytes(json_array_get(links, i));

        if (*path == '/' && !path_within(root, path))
            json_array_remove(links, i);
    }
}

Spec *defaults_apply(const Defaults *defaults, Spec *job, const json_t *given, Error **err)
{
    g_autoptr(Spec) own = job;
    g_autoptr(json_t) beneath = flags_from_spec(defaults->spec, NULL);
    g_autoptr(json_t) above = flags_from_spec(own, given);

    for (const Field *field = job_fields; field->name; field++)
        if (is_contradicted(field, own, given))
            json_object_del(beneath, field->name);

    g_autoptr(Spec) whole = combine(beneath, above, err);

    if (!whole)
        return NULL;
    for (const Field *field = job_fields; field->name; field++)
        if (is_idle(field, whole))
            json_object_del(beneath, field->name);
    if (whole->working_dir)
        keep_links_within(json_object_get(beneath, "link"), whole->working_dir);

    Spec *spec = combine(beneath, above, err);

    if (spec)
        spec->command = g_steal_pointer(&own->command);
    return spec;
}

static bool have_one_in_common(const json_t *some, const json_t *others)
{
    json_for_item(one, some)
        json_for_item(other, others)
            if (json_equal(one, other))
                return true;
    return false;
}

char *defaults_kept(const Defaults *defaults, const Spec *job, const json_t *given)
{
    g_autoptr(json_t) offered = flags_from_spec(defaults->spec, NULL);
    g_autoptr(json_t) taken = flags_from_spec(job, NULL);
    g_auto(GStrv) keys = NULL;

    if (defaults->spec->command && !json_has(given, "command"))
        strv_append(&keys, "command");
    for (const Field *field = job_fields; field->name; field++)
        if ((field->type->shape != JSON_STRING || !json_has(given, field->name)) &&
            have_one_in_common(json_object_get(offered, field->name),
                               json_object_get(taken, field->name)))
            strv_append(&keys, field->name);
    return keys ? g_strjoinv(", ", keys) : NULL;
}
