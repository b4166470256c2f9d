#include "cli/args/job_args.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "cli/ssh/ssh.h"
#include "cli/term/report.h"
#include "job/batch_script.h"
#include "job/env_file.h"
#include "job/file/job_file.h"
#include "job/flags.h"
#include "job/grid.h"
#include "job/import/slurm/slurm.h"
#include "job/import/xla_dist/xla_dist.h"
#include "job/mount.h"
#include "job/shell.h"

enum {
    HEAD_SIZE = 16 * 1024 /* of a script, in which its first directive is looked for */
};

/* ~/ is left for whoever knows which machine's home it is. */
static void rebase(char **path, const char *directory)
{
    if (!*path || is_url(*path) || path_is_from_home(*path))
        return;

    g_autofree char *given = *path;

    *path = g_canonicalize_filename(given, directory);
}

static void rebase_mount(char **text, const char *directory)
{
    g_auto(Mount) mount = {0};

    mount_parse(&mount, *text, NULL);
    rebase(&mount.source, directory);
    g_free(*text);
    *text = mount_format(&mount);
}

/* For a file that this process reads. */
static char *find_here(const char *given, const char *directory)
{
    return g_str_has_prefix(given, "~/") ? g_build_filename(g_get_home_dir(), given + 1, NULL)
                                         : g_canonicalize_filename(given, directory);
}

static void rebase_list(char **paths, const char *directory)
{
    for (; paths && *paths; paths++) {
        g_autofree char *given = *paths;

        *paths = find_here(given, directory);
    }
}

static void rebase_rows(char **item, const char *directory)
{
    g_autofree char *path = find_here(axis_path(*item), directory);

    g_free(*item);
    *item = g_strconcat(strchr(path, '=') ? "@" : "", path, NULL);
}

void job_args_anchor_paths(Spec *spec, const char *directory, const json_t *flags)
{
    g_auto(GStrv) axes = json_dup_bytes_list(json_object_get(flags, "sweep"));

    if (!json_has(flags, "working_dir"))
        rebase(&spec->working_dir, directory);
    for (char **item = spec->sweep; item && *item; item++)
        if (axis_path(*item) && !(axes && g_strv_contains((const char *const *)axes, *item)))
            rebase_rows(item, directory);
    if (!json_has(flags, "env_file"))
        rebase_list(spec->env_files, directory);
    if (flags && !json_has(flags, "link"))
        rebase_list(spec->links, directory);
    /* The others are then paths of the other machine, where the file is not. */
    if (remote_is_named())
        return;
    if (!json_has(flags, "job_dir"))
        rebase(&spec->job_dir, directory);
    if (!json_has(flags, "conda_env") && !spec->container.image && spec->conda_env &&
        strchr(spec->conda_env, '/'))
        rebase(&spec->conda_env, directory);
    for (char **text = spec->container.mounts; text && *text && !json_has(flags, "mount"); text++)
        rebase_mount(text, directory);
}

static bool apply_unset(const Args *args, Spec *spec, Error **err)
{
    for (const char *const *option = args_values(args, "--unset"); option && *option; option++)
        if (!flags_unset(args->flags, *option, spec, err))
            return error_context(err, "--unset %s", *option);
    return true;
}

static void say_all(char **notes)
{
    for (; notes && *notes; notes++)
        say("%s", *notes);
}

static bool import_env_files(const Args *args, Spec *spec, Error **err)
{
    g_auto(GStrv) notes = NULL;

    if (!args->command->shows_notes && !spec_import_env_files(spec, args->flags, &notes, err))
        return false;
    say_all(notes);
    return true;
}

static bool load_defaults(Args *args, Error **err)
{
    const Command *command = args->command;
    g_auto(GStrv) notes = NULL;
    g_autoptr(json_t) no_flags = json_object();

    if (args_has(args, "--no-defaults") ||
        (command->takes_defaults && !command->takes_defaults(args)))
        return true;
    args->defaults = defaults_load(&notes, err);
    say_all(notes);
    if (!args->defaults)
        return !*err;

    Spec *spec = args->defaults->spec;

    job_args_anchor_paths(spec, args->defaults->directory, no_flags);
    /* Early, since other defaults may be idle without it. What is wrong is reported later. */
    for (const char *const *option = args_values(args, "--unset"); option && *option; option++)
        flags_unset(args->flags, *option, spec, NULL);
    return true;
}

/* What a reader makes of a job depends on these two. */
static Draft *start_draft(const Args *args, const char *directory)
{
    const Spec *defaults = args->defaults ? args->defaults->spec : &spec_defaults;
    Draft *draft = draft_new(directory, args->flags);

    draft_presume(draft, defaults->container.image,
                  defaults->shell && !defaults->command && !args->spec->tty);
    return draft;
}

Draft *job_args_start_draft(Args *args, Error **err)
{
    return load_defaults(args, err) ? start_draft(args, ".") : NULL;
}

/* A file that has an image and no command means the image's own. */
static bool takes_default_command(const Args *args, const Draft *draft)
{
    return args->defaults && args->defaults->spec->command && !args->spec->tty &&
           !draft_has_flag(draft, "command") && !json_has(draft_given(draft), "command") &&
           !json_has(draft_given(draft), "image");
}

static bool put_over_defaults(Args *args, const Draft *draft, Error **err)
{
    g_autoptr(json_t) given = json_deep_copy(draft_given(draft));

    json_object_update(given, args->flags);
    if (!takes_default_command(args, draft))
        json_object_set_new(given, "command", json_true());
    if (!(args->spec = defaults_apply(args->defaults, args->spec, given, err)))
        return false;

    g_autofree char *keys = defaults_kept(args->defaults, args->spec, given);
    g_autofree char *note = g_strconcat("from ", args->defaults->path, ": ", keys, NULL);

    if (keys)
        strv_append(&args->notes, note);
    return true;
}

bool job_args_from_draft(Args *args, Draft *draft, Error **err)
{
    Spec *spec = draft_finish(draft, err);

    if (!spec)
        return false;

    g_autofree char *directory = realpath(draft_directory(draft), NULL);

    if (directory)
        job_args_anchor_paths(spec, directory, args->flags);
    spec_free(args->spec);
    args->spec = spec;
    args->notes = draft_notes(draft);
    if (!apply_unset(args, spec, err) || (args->defaults && !put_over_defaults(args, draft, err)))
        return false;
    g_strfreev(args->operands);
    args->operands =
        args->spec->command ? g_steal_pointer(&args->spec->command) : g_new0(char *, 1);
    if (!args->command->shows_notes)
        say_all(args->notes);
    return import_env_files(args, args->spec, err);
}

static bool mentions_xla_dist(char **words)
{
    for (; *words; words++)
        if (strstr(*words, "xla_dist"))
            return true;
    return false;
}

/* What comes through a pipe has no directory of its own. */
static char *directory_of(const char *path)
{
    bool is_pipe = g_str_equal(path, "-") || g_str_equal(path, "/dev/stdin") ||
                   !g_file_test(path, G_FILE_TEST_IS_REGULAR);

    return is_pipe ? g_strdup(".") : g_path_get_dirname(path);
}

static void replace_command(Draft *draft, const Args *args, char **words)
{
    g_autofree char *script = g_strjoinv(" ", words);
    bool is_script =
        args->spec->shell || (!draft_spec(draft)->command && draft_spec(draft)->shell &&
                              !draft_has_flag(draft, "shell"));

    /* What becomes of xla_dist depends on the job's hosts and image. */
    draft_apply_flags(draft);
    if (is_script)
        xla_dist_set_script(draft, NULL, script);
    else
        xla_dist_set_words(draft, NULL, (const char *const *)words);
}

/* Of most programs, only the first bytes are read. */
static bool has_directives(const char *path)
{
    AUTO_FD fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char head[HEAD_SIZE + 1];
    ssize_t got = fd < 0 ? 0 : read(fd, head, HEAD_SIZE);

    head[MAX(got, 0)] = '\0';
    return batch_text_has_directives(head);
}

/* NULL if it has none, or only a shell can tell them. */
static GStrv literal_words(const Spec *spec, char **command)
{
    g_autofree char *script = command && spec->shell ? g_strjoinv(" ", command) : NULL;

    return script ? shell_literal_words(script) : g_strdupv(command);
}

/* The path of the batch script that the job's command names; or NULL. */
static char *find_batch_script(const Spec *spec, char **command, const char *base)
{
    if (!command || spec->batch_script)
        return NULL;

    guint at = batch_script_locate(command);
    const char *word = command[at];

    /* A bare name is a program on the PATH, unless it ends as scripts do. */
    if (!word || (at == 0 && !strpbrk(word, "/.")))
        return NULL;

    g_autofree char *path = spec->working_dir && *word != '/'
                                ? g_build_filename(*spec->working_dir == '/' ? "/" : base,
                                                   spec->working_dir, word, NULL)
                                : g_strdup(word);

    return batch_command_is_sbatch(command) || has_directives(path) ? g_steal_pointer(&path) : NULL;
}

/* The operands are the script's arguments. */
static bool read_batch_file(Args *args, const char *path, const GString *text, Error **err)
{
    const char *name = g_str_equal(path, "-") ? YAML_STDIN : path;
    g_autoptr(Draft) draft = start_draft(args, ".");
    g_auto(GStrv) command = NULL;

    strv_append(&command, batch_script_locate((char *[]){(char *)name, NULL}) ? "script" : name);
    for (char **word = args->operands; *word; word++)
        strv_append(&command, *word);
    slurm_import_read(draft, name, text, command);
    draft_set_words(draft, (const char *const *)command);
    return job_args_from_draft(args, draft, err);
}

/* The file, which may be NULL, and over it the command line. */
static void fill_draft(Draft *draft, const Args *args, const YamlFile *file)
{
    if (file)
        job_file_read(draft, file);
    if (args->operands[0])
        replace_command(draft, args, args->operands);
    if (takes_default_command(args, draft))
        draft_presume_command(draft, args->defaults->spec);
    draft_apply_flags(draft);
}

static bool read_job(Args *args, const YamlFile *file, const char *directory, Error **err)
{
    for (char **word = args->operands; *word; word++)
        flags_add(args->flags, "command", *word);

    g_autoptr(Draft) draft = start_draft(args, directory);

    fill_draft(draft, args, file);

    const Spec *spec = draft_spec(draft);
    g_auto(GStrv) command = literal_words(spec, spec->command);
    g_autofree char *path =
        find_batch_script(spec, command, draft_has_flag(draft, "working_dir") ? "." : directory);

    if (!path)
        return job_args_from_draft(args, draft, err);

    /* The script's directives go beneath all else. */
    g_autoptr(Draft) whole = start_draft(args, directory);
    g_autoptr(GString) text = yaml_read_named(path, err);

    if (!text)
        return false;
    slurm_import_read(whole, path, text, command);
    fill_draft(whole, args, file);
    draft_set_words(whole, (const char *const *)command);
    return job_args_from_draft(args, whole, err);
}

static bool read_without_file(Args *args, Error **err)
{
    const char *program = args->operands[0];
    g_auto(GStrv) command = literal_words(args->spec, args->operands);
    g_autofree char *script = find_batch_script(args->spec, command, ".");

    if (program && !args->spec->container.image &&
        !(args->defaults && args->defaults->spec->container.image) &&
        text_matches("^[^ ]+\\.(ya?ml|json)$", program) && access(program, R_OK) == 0 &&
        access(program, X_OK) < 0) {
        g_autofree char *quoted = text_quote(program);

        fail(err, ERROR_INVALID, "%s is not a program", program);
        return error_remedy(err, "if it is a job file, write -f %s", quoted);
    }
    if (script || args->defaults || mentions_xla_dist(args->operands))
        return read_job(args, NULL, ".", err);
    return import_env_files(args, args->spec, err);
}

bool job_args_read(Args *args, Error **err)
{
    const char *const *paths = args_values(args, "--file");
    const char *job_dir = args->spec->job_dir;

    /* Further on, a dollar that has come through a shell is meant. */
    if (job_dir && strchr("$~", *job_dir) && !job_dir_check_expanded(job_dir, err))
        return error_context(err, "--job-dir");
    if (args->command->changes_job)
        return true;
    if (!load_defaults(args, err))
        return false;
    if (!paths)
        return read_without_file(args, err);
    if (paths[1]) {
        fail(err, ERROR_INVALID, "--file is given twice, and a job has one file");
        return error_remedy(err, "give one, and override it with options");
    }

    g_autoptr(GString) text = yaml_read_named(paths[0], err);

    if (text && slurm_import_recognises(paths[0], text))
        return read_batch_file(args, paths[0], text, err);

    g_autoptr(YamlFile) file = text ? yaml_file_parse_all(text, paths[0], err) : NULL;
    g_autofree char *directory = directory_of(paths[0]);

    return file && read_job(args, file, directory, err);
}

/* A job keeps the text of its batch script for as long as its command names that script. */
static bool settle_batch_script(Spec *spec, const Args *args, char **words, Error **err)
{
    g_auto(GStrv) command = literal_words(args->spec, words);

    if (args->spec->batch_script ||
        (spec->batch_script && command &&
         g_strcmp0(command[batch_script_locate(command)],
                   spec->command[batch_script_locate(spec->command)]) == 0))
        return true;
    g_clear_pointer(&spec->batch_script, g_free);

    g_autofree char *path = find_batch_script(args->spec, command, ".");

    if (!path)
        return true;
    fail(err, ERROR_INVALID, "%s has #SBATCH lines of its own, which make it another job", path);
    return error_remedy(err, "queue it with `chipq submit`");
}

Spec *job_args_read_over(const Args *args, Spec *base, Error **err)
{
    char **words = args->operands + (args->command->changes_job ? 1 : 0);
    g_autoptr(Draft) draft = draft_new_over(base, ".", args->flags);

    if (*words && !settle_batch_script(base, args, words, err))
        return NULL;
    if (*words)
        replace_command(draft, args, words);

    g_autoptr(Spec) spec = draft_finish(draft, err);
    g_auto(GStrv) notes = draft_notes(draft);

    if (!spec || !apply_unset(args, spec, err))
        return NULL;
    say_all(notes);
    return import_env_files(args, spec, err) ? g_steal_pointer(&spec) : NULL;
}
