#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/import/gcloud/request.h"
#include "job/import/xla_dist/xla_dist.h"
#include "job/mount.h"

#define PACKAGE_MOUNTS "/packages"

/*
 * An environment of the rank's own, over that of python3, which may be closed to the user or be the
 * submitter's. Unlike --system-site-packages, the .pth also works over another virtual environment.
 */
static const char make_environment[] =
    "outer=$(python3 -c 'import sys; print(*sys.path[1:], sep=\"\\n\")')\n"
    "python3 -m venv --without-pip --clear \"$packages\"\n"
    ". \"$packages/bin/activate\"\n"
    "echo \"$outer\" > \"$(python3 -c 'import site; print(site.getsitepackages()[0])')/outer.pth\"";

static char *locate(const char *directory, const char *path)
{
    g_autofree char *start = g_canonicalize_filename(directory, NULL);

    if (g_str_has_prefix(path, "~/"))
        return g_build_filename(g_get_home_dir(), path + 1, NULL);
    return g_canonicalize_filename(path, start);
}

static bool has_file(const char *directory, const char *name)
{
    g_autofree char *path = directory ? g_build_filename(directory, name, NULL) : NULL;

    return path && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* The source, or else where the first archive of this machine is; or NULL. */
static char *choose_copy(const GcloudReader *reader, const GcloudProgram *program)
{
    const char *here = draft_directory(reader->draft);

    if (program->source.text)
        return locate(here, program->source.text);
    for (const char *const *package = program->packages.items; package && *package; package++) {
        g_autofree char *path = is_bucket(*package) ? NULL : locate(here, *package);

        if (path)
            return g_path_get_dirname(path);
    }
    return NULL;
}

static char *mount_package(Draft *draft, const YamlNode *at, const char *place, guint number)
{
    g_autofree char *directory = g_path_get_dirname(place);
    g_autofree char *name = g_path_get_basename(place);

    draft_set(draft, at, "mount", "%s:" PACKAGE_MOUNTS "/%u:ro", directory, number);
    return g_strdup_printf(PACKAGE_MOUNTS "/%u/%s", number, name);
}

/* Returns the archive's path as the job sees it, or NULL if it has been refused. */
static char *reach_package(Draft *draft, Words packages, guint index, const char *copy,
                           bool has_image)
{
    const char *given = packages.items[index];
    g_autofree char *path = locate(draft_directory(draft), given);

    if (is_bucket(given) && has_image)
        return mount_package(draft, packages.at, given, index);
    if (is_bucket(given)) {
        draft_refuse(draft, packages.at,
                     "add an --image that has Python, or download it and give its path",
                     "only a container can have %s mounted", given);
        return NULL;
    }
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        draft_refuse(draft, packages.at, "give the path of an archive, or its gs:// URL",
                     "there is no package %s", path);
        return NULL;
    }
    if (path_within(copy, path))
        return g_build_filename(".", path_within(copy, path), NULL);
    draft_note(draft, packages.at, "%s is outside %s, so it is read only when the job starts",
               given, copy);
    return has_image ? mount_package(draft, packages.at, path, index) : g_steal_pointer(&path);
}

static GStrv list_installs(Draft *draft, const GcloudProgram *program, const char *copy,
                           bool has_image)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    if (program->has_requirements && has_file(copy, "requirements.txt"))
        g_strv_builder_add_many(words, "-r", "requirements.txt", NULL);
    if (program->requirements.items)
        g_strv_builder_addv(words, (const char **)program->requirements.items);
    for (guint i = 0; program->packages.items && program->packages.items[i]; i++) {
        g_autofree char *path = reach_package(draft, program->packages, i, copy, has_image);

        if (path)
            g_strv_builder_add(words, path);
    }
    return g_strv_builder_end(words);
}

/* Its keys and other secrets must not reach another machine by a slip. */
static void set_copy(Draft *draft, const char *copy)
{
    if (path_within(copy, g_get_home_dir()))
        draft_refuse(draft, NULL, "move the code to a directory of its own, or give --working-dir",
                     "the job would take a copy of %s, which holds all your files", copy);
    else
        draft_set(draft, NULL, "working_dir", "%s", copy);
}

/* The copy of the code, and the set-up that installs what it needs. */
static void program_install(GcloudReader *reader, const GcloudProgram *program, bool has_image)
{
    Draft *draft = reader->draft;
    g_autofree char *copy = choose_copy(reader, program);
    g_auto(GStrv) installs = list_installs(draft, program, copy, has_image);
    g_autofree char *quoted = text_quote_all((const char *const *)installs);
    bool builds = program->source.text && has_file(copy, "setup.py");

    if (copy && !draft_has_flag(draft, "working_dir"))
        set_copy(draft, copy);
    if (!*installs && !builds)
        return;
    draft_set(draft, NULL, "setup", "packages=%s\n%s",
              has_image ? "$(mktemp -d)" : "$CHIPQ_JOB_DIR/.packages/$CHIPQ_RANK",
              make_environment);
    /* A build writes into its source, which the ranks may share. */
    if (builds)
        draft_set(draft, NULL, "setup", "cp -R . \"$packages/source\"");
    draft_set(draft, NULL, "setup", "python3 -m pip install --quiet%s%s%s", *quoted ? " " : "",
              quoted, builds ? " \"$packages/source\"" : "");
}

static bool is_same_text(GcloudValue lead, GcloudValue other)
{
    return !other.text || g_strcmp0(lead.text, other.text) == 0;
}

static bool is_same_list(Words lead, Words other)
{
    return !other.items || (lead.items && g_strv_equal(lead.items, other.items));
}

/* What a pool leaves out, it has from the first. */
static const char *find_difference(const Draft *draft, const GcloudProgram *lead,
                                   const GcloudProgram *other)
{
    if (!is_same_text(lead->image, other->image) && !draft_has_flag(draft, "image"))
        return "image";
    if (!is_same_list(lead->command, other->command) || !is_same_list(lead->args, other->args) ||
        !is_same_text(lead->module, other->module) || !is_same_text(lead->script, other->script))
        return "command";
    if (!is_same_list(lead->packages, other->packages) ||
        !is_same_list(lead->requirements, other->requirements) ||
        !is_same_text(lead->source, other->source))
        return "code";
    return is_same_list(lead->env, other->env) ? NULL : "environment";
}

static void refuse_differences(Draft *draft, const Replicas *pools)
{
    for (const Replicas *pool = pools + 1; pool < pools + DUTY_COUNT; pool++) {
        const char *what = find_difference(draft, &pools[DUTY_LEAD].program, &pool->program);

        if (what && pool->count > 0)
            draft_refuse(
                draft, pool->at, "give all the same, and have the program look at $CHIPQ_ROLE",
                "every host of a job has the same %s, and these replicas have another than "
                "the first",
                what);
    }
}

static void set_command(GcloudReader *reader, const GcloudProgram *program, bool has_image)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *script = program->script.text;

    if (has_image && (program->command.items || program->module.text || script))
        draft_set(reader->draft, NULL, "entrypoint", "%s", "");
    if (program->command.items && !draft_has_flag(reader->draft, "entrypoint"))
        g_strv_builder_addv(builder, (const char **)program->command.items);
    else if (script)
        g_strv_builder_add_many(builder, g_str_has_suffix(script, ".py") ? "python3" : "bash",
                                script, NULL);
    else if (program->module.text)
        g_strv_builder_add_many(builder, "python3", "-m", program->module.text, NULL);
    if (program->args.items)
        g_strv_builder_addv(builder, (const char **)program->args.items);

    const char *const *words = reader_keep(reader, g_strv_builder_end(builder));

    if (*words)
        xla_dist_set_words(reader->draft, NULL, words);
}

static void find_buckets(const char *const *texts, bool in_urls, GStrv *buckets)
{
    g_autofree char *form =
        g_strdup_printf("(?<![\\w./-])(?:%s/gcs/)([a-z0-9][a-z0-9._-]*[a-z0-9])(?![\\w${-])",
                        in_urls ? "gs://|" : "");
    g_autoptr(GRegex) pattern = g_regex_new(form, G_REGEX_RAW, 0, NULL);

    for (; texts && *texts; texts++) {
        g_autoptr(GMatchInfo) match = NULL;

        for (g_regex_match(pattern, *texts, 0, &match); g_match_info_matches(match);
             g_match_info_next(match, NULL)) {
            g_autofree char *name = g_match_info_fetch(match, 1);

            if (!*buckets || !g_strv_contains((const char *const *)*buckets, name))
                strv_append(buckets, name);
        }
    }
}

static const char *const *named_buckets(GcloudReader *reader, const Request *request, bool in_urls)
{
    const GcloudProgram *program = &request->pools[DUTY_LEAD].program;
    GStrv buckets = g_new0(char *, 1);

    find_buckets((const char *[]){request->output.text, NULL}, in_urls, &buckets);
    find_buckets(program->command.items, in_urls, &buckets);
    find_buckets(program->args.items, in_urls, &buckets);
    find_buckets(program->env.items, in_urls, &buckets);
    return reader_keep(reader, buckets);
}

/* The user's own mount stands, such as of a directory that has the bucket's files. */
static void mount_bucket(Draft *draft, const char *bucket)
{
    g_autoptr(GArray) mounts = mount_list(draft_spec(draft)->container.mounts);
    g_autofree char *name = g_strndup(bucket, strcspn(bucket, ":"));
    g_autofree char *target = g_strconcat("/gcs/", name, NULL);

    for (guint i = 0; i < mounts->len; i++)
        if (path_within(g_array_index(mounts, Mount, i).target, target))
            return;
    draft_set(draft, NULL, "mount", "gs://%s:/gcs/%s", name, bucket);
}

/*
 * Vertex AI has every bucket there, and its programs turn a gs:// URL into such a path. Those for
 * AI Platform mostly open the URL itself, so only a path counts. Ours are mounts, so they must be
 * known beforehand.
 */
static void mount_buckets(GcloudReader *reader, const Request *request, bool has_image)
{
    bool is_vertex = g_str_equal(request->framework, "vertex");
    Words chosen = read_words(reader, NULL, "gcs", "--gcs");
    const char *const *buckets =
        chosen.items ? chosen.items : named_buckets(reader, request, is_vertex);
    g_autofree char *names = g_strjoinv(", ", (char **)buckets);

    if (!has_image && !chosen.items) {
        if (*buckets)
            draft_note(reader->draft, NULL,
                       "without an --image there is no /gcs: the program gets gs:// URLs as typed");
        return;
    }
    for (const char *const *bucket = buckets; *bucket; bucket++)
        mount_bucket(reader->draft, *bucket);
    if (!chosen.items && *buckets)
        draft_note(reader->draft, NULL,
                   "/gcs has only the buckets that the job names, which must be writable: %s; "
                   "`chipq gcloud` takes others, or none, as --gcs=BUCKET[:ro],...",
                   names);
    else if (!chosen.items && *named_buckets(reader, request, true))
        draft_note(reader->draft, NULL,
                   "the program gets gs:// URLs as typed; if it also opens /gcs/BUCKET, give "
                   "`chipq gcloud` --gcs=BUCKET");
    else if (!chosen.items && is_vertex)
        draft_note(reader->draft, NULL,
                   "there is no /gcs, since the job names no bucket; to have one, add --mount "
                   "gs://BUCKET:/gcs/BUCKET");
}

void request_program(GcloudReader *reader, const Request *request)
{
    Draft *draft = reader->draft;
    const GcloudProgram *program = &request->pools[DUTY_LEAD].program;
    bool has_image =
        program->image.text || draft_spec(draft)->container.image || draft_has_flag(draft, "image");

    refuse_differences(draft, request->pools);
    draft_set(draft, NULL, "framework", "%s", request->framework);
    value_carry(reader, program->image, "image");
    /* Such images are written to be run as root, often from /root. */
    if (program->image.text)
        draft_set(draft, program->image.at, "user", "image");
    for (const char *const *entry = program->env.items; entry && *entry; entry++)
        draft_set(draft, program->env.at, "env", "%s", *entry);
    set_command(reader, program, has_image);
    /* Or a --setup or a --mount would take the place of those that follow. */
    draft_apply_flags(draft);
    program_install(reader, program, has_image);
    mount_buckets(reader, request, has_image);
}
