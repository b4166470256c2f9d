#include "cli/submit/submission.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/snapshot/linked.h"
#include "cli/snapshot/provenance.h"
#include "cli/snapshot/recorded.h"
#include "cli/snapshot/repository.h"
#include "cli/snapshot/snapshot.h"
#include "cli/ssh/ssh.h"
#include "cli/submit/dry_run.h"
#include "cli/submit/warnings.h"
#include "cli/term/report.h"
#include "job/fields.h"
#include "job/grid.h"
#include "job/mount.h"
#include "job/origin.h"
#include "job/places.h"
#include "job/validate.h"
#include "rt/buffer.h"

/* What may stand beside a path in a script, an option, or a sweep's values. */
#define SEPARATORS " \t\r\n'\"`;&|()<>=:,"

enum {
    /* That are taken for paths in each of its parts, since a command may list a data set. */
    MAX_WORDS = 256,
    /* Another job's removal can take an equal snapshot with it, and the server can be restarted. */
    MAX_UPLOADS = 3,
    /* Before one larger than this is sent, the job is checked for what would have it refused. */
    QUICK_SNAPSHOT = 256 * 1024 * 1024,
};

const CliOption submit_options[] = {
    {"--interactive", 'i', NULL, "Read your standard input now, up to 4M, and give it to the job"},
    {"--dry-run", 0, NULL, "Show what would be started, and queue nothing"},
    OPTION_JSON,
    {0},
};

/* Of the part that exists. NULL if that is the path as it is written. */
static char *follow_links(const char *path)
{
    g_autofree char *start = g_strdup(path);
    g_autofree char *real = NULL;

    while (!(real = realpath(start, NULL)) && strrchr(start, '/') > start)
        *strrchr(start, '/') = '\0';
    return real && !g_str_equal(real, start) ? g_strconcat(real, path + strlen(start), NULL) : NULL;
}

static char *expand_home(const char *path)
{
    static const char *const homes[] = {"~/", "$HOME/", "${HOME}/", NULL};

    for (const char *const *home = homes; *home; home++)
        if (g_str_has_prefix(path, *home))
            return g_build_filename(g_get_home_dir(), path + strlen(*home), NULL);
    return NULL;
}

static void add_path(Origin *origin, const char *path)
{
    g_autofree char *expanded = expand_home(path);
    g_autofree char *followed = follow_links(expanded ? expanded : path);
    const char *real = followed ? followed : expanded;

    if (real && (strstr(real, "/" PLACE_JOBS "/") || strstr(real, "/" PLACE_COPIES "/")))
        strv_append(&origin->real_paths, real);
}

static void add_words(Origin *origin, char *const *texts)
{
    for (int count = 0; texts && *texts; texts++) {
        const char *at = *texts + strspn(*texts, SEPARATORS);

        /* A path may have spaces too. */
        if (count < MAX_WORDS && strchr(at, ' ') && strlen(at) < PATH_MAX)
            add_path(origin, strchr(at, '=') ? strchr(at, '=') + 1 : at);
        for (; *at && count < MAX_WORDS; count++) {
            g_autofree char *word = g_strndup(at, MIN(strcspn(at, SEPARATORS), PATH_MAX));

            add_path(origin, word);
            at += strlen(word);
            at += strspn(at, SEPARATORS);
        }
    }
}

/*
 * Where the paths that a job names really lead, which only the submitter can tell. With them, no
 * job is purged whose results this one reaches by a link, a relative path or a tilde.
 */
static void find_real_paths(const Spec *spec, Origin *origin)
{
    g_autoptr(GArray) mounts = mount_list(spec->container.mounts);

    origin->real_job_dir =
        spec->job_dir && !is_url(spec->job_dir) ? follow_links(spec->job_dir) : NULL;
    if (!spec->working_dir)
        add_path(origin, origin->directory);
    for (guint i = 0; i < mounts->len; i++)
        add_path(origin, g_array_index(mounts, Mount, i).source);
    add_words(origin, spec->command);
    add_words(origin, spec->env);
    add_words(origin, spec->sweep);
    add_words(origin, (char *[]){spec->setup, NULL});
    add_words(origin, (char *[]){spec->batch_script, NULL});
}

typedef enum {
    FOR_QUEUE,
    FOR_DRY_RUN,
    FOR_DOCTOR,
} SubmissionPurpose;

static const char *const routes[] = {
    [FOR_QUEUE] = "/v1/jobs", [FOR_DRY_RUN] = "/v1/plan", [FOR_DOCTOR] = "/v1/doctor"};

/* All that is sent to the daemon about a job. */
typedef struct {
    SubmissionPurpose purpose;
    Spec *spec; /* borrowed */
    Origin *origin;
    FileList *files;      /* of its --working-dir, or NULL */
    char *token;          /* with which asking again cannot queue the job twice */
    bool has_chosen_copy; /* or else the daemon may ask for one */
    void (*before_queueing)(void);
    const Amendment *amendment; /* or NULL */
    json_t *extras;             /* further members of the request; borrowed, or NULL */
    Error *git_trouble;         /* why its code could not be recorded; or NULL */
    bool has_lost_connection;   /* an error is not about the job */
} Submission;

static void submission_clear(Submission *submission)
{
    g_clear_pointer(&submission->origin, origin_free);
    g_clear_pointer(&submission->files, file_list_free);
    g_clear_pointer(&submission->git_trouble, error_free);
    g_free(submission->token);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Submission, submission_clear)

/* What a job mounts may be the result of one that it follows, and so not be there yet. */
static char **mounts_due(const Spec *spec)
{
    return spec->after || spec->hold ? NULL : spec->container.mounts;
}

static bool collect_here(Submission *submission, Error **err)
{
    Spec *spec = submission->spec;

    if (!(submission->origin = origin_capture(err)))
        return false;

    /* The origin's is the shell's name for it, from which ".." may lead elsewhere. */
    g_autofree char *here = realpath(".", NULL);

    spec_anchor(spec, here ? here : submission->origin->directory);
    find_real_paths(spec, submission->origin);
    return spec_complete(spec, err) && mounts_check_sources(mounts_due(spec), err);
}

/* Its keys and other secrets must not reach another machine by a slip. */
static bool holds_home(const char *directory)
{
    g_autofree char *home = realpath(g_get_home_dir(), NULL);

    return home && path_within(directory, home);
}

/* Of a job's paths, this alone is on the submitter's machine. The daemon anchors the others. */
static bool choose_copy(Submission *submission, const char *otherwise, Error **err)
{
    Spec *spec = submission->spec;
    bool was_asked_for = spec->working_dir != NULL;
    g_autoptr(Spec) paths = spec_new();

    if (!was_asked_for &&
        (spec->container.image || spec->in_place || json_get_bool(submission->extras, "machine")))
        return true;

    g_autofree char *here = realpath(".", NULL);

    if (spec->links) {
        fail(err, ERROR_INVALID,
             "--link cannot lead from another machine to the files of this one");
        return error_remedy(err,
                            "leave it out; a line !PATH in .chipqignore sends an ignored path");
    }
    if (!here) {
        fail_errno(err, "cannot find the current directory");
        return error_remedy(err, "cd to the directory that the job should get a copy of");
    }
    if (!was_asked_for && holds_home(here)) {
        say("%s holds all your files, and is sent only with --working-dir; the job runs in %s",
            here, otherwise);
        return true;
    }
    paths->working_dir = was_asked_for ? g_steal_pointer(&spec->working_dir) : g_strdup(".");
    spec_anchor(paths, here);
    spec->working_dir = g_steal_pointer(&paths->working_dir);
    submission->files = snapshot_list(spec, was_asked_for, err);
    return submission->files != NULL;
}

/* All that can be refused here is, before the user is asked for a password. */
static bool collect_for_remote(Submission *submission, Error **err)
{
    Spec *spec = submission->spec;

    submission->has_lost_connection = !remote_check(err);
    if (submission->has_lost_connection || !spec_complete(spec, err) ||
        !spec_find_secrets(spec, environ, err))
        return false;

    g_autofree char *otherwise = g_strconcat("your home directory on ", remote_name(), NULL);

    submission->has_chosen_copy = true;
    if (!choose_copy(submission, otherwise, err))
        return false;

    Origin *origin = submission->origin =
        connection_origin(submission->purpose == FOR_DOCTOR ? NULL : mounts_due(spec), err);

    submission->has_lost_connection = !origin;
    if (origin)
        origin->env = spec_copy_secrets(spec, environ, origin->env);
    return origin != NULL;
}

/* Only the numbers of this host's cores mean nothing there. */
static bool collect_for_sibling(Submission *submission, Error **err)
{
    submission->has_lost_connection = !remote_check(err);
    if (submission->has_lost_connection || !collect_here(submission, err))
        return false;
    g_clear_pointer(&submission->origin->cpus, g_free);
    return true;
}

static bool collect_origin(Submission *submission, Error **err)
{
    if (!remote_is_set())
        return collect_here(submission, err);
    if (!(remote_shares_directory() ? collect_for_sibling : collect_for_remote)(submission, err))
        return false;
    if (!remote_is_named() && submission->purpose == FOR_QUEUE)
        say("your queue is on %s, so the job goes there", remote_name());
    return true;
}

/* An image has code of its own, and so has the home directory behind CHIPQ_HOST. */
static bool runs_local_code(const Submission *submission)
{
    const Spec *spec = submission->spec;

    return spec->working_dir ||
           (!submission->has_chosen_copy && (!spec->container.image || spec->container.mounts));
}

static const json_t *recorded_code(const Submission *submission)
{
    return submission->amendment ? submission->amendment->code : NULL;
}

static bool collect(Spec *spec, char **command, Submission *submission, Error **err)
{
    g_auto(GStrv) passed = spec_passed_names(spec);

    submission->spec = spec;
    spec->command = g_strdupv(command);
    submission->token = g_uuid_string_random();
    if (!spec_import_env(spec, err) || !spec_import_rows(spec, err) ||
        !collect_origin(submission, err))
        return false;
    submission->origin->passed = g_steal_pointer(&passed);
    submission->origin->env = environ_overlay(submission->origin->env, spec->secret_values);
    submission->origin->code = code_from_json(recorded_code(submission));
    submission->origin->code.env_files = g_strdupv(spec->secret_files);
    if (submission->purpose != FOR_DOCTOR && runs_local_code(submission) &&
        !recorded_code(submission))
        provenance_record(&submission->origin->code, spec->working_dir ? spec->working_dir : ".",
                          &submission->git_trouble);
    return true;
}

/* Returns standard input in base64; NULL without an error if it is empty. */
static char *read_input(Error **err)
{
    AUTO_BUFFER input = {0};
    ssize_t got = 0;

    if (isatty(STDIN_FILENO))
        say("type the job's input, and end it with Ctrl-D");
    while (input.len <= ORIGIN_MAX_INPUT && (got = buffer_read(&input, STDIN_FILENO)) > 0)
        continue;
    if (got < 0) {
        fail_errno(err, "cannot read the job's input");
        error_remedy(err, "give -i a pipe or a file");
    } else if (got > 0) {
        fail(err, ERROR_TOO_LARGE, "the input is larger than %d MiB", ORIGIN_MAX_INPUT >> 20);
        error_remedy(err, "put it in a file, and have the job read that");
    }
    return got == 0 && input.len > 0 ? g_base64_encode((const guchar *)input.data, input.len)
                                     : NULL;
}

static bool collect_with_input(const Args *args, Submission *submission, Error **err)
{
    bool has_input = args_has(args, "--interactive");
    const char *file = args_last(args, "--file");

    if (has_input && file && g_strv_contains(WORDS("-", "/dev/stdin"), file)) {
        fail(err, ERROR_INVALID, "-i and --file both want standard input");
        error_remedy(err, "save the job in a file, and name that");
        return false;
    }

    g_autofree char *input = has_input ? read_input(err) : NULL;

    if (*err || !collect(args->spec, args->operands, submission, err))
        return false;
    submission->origin->input = g_steal_pointer(&input);
    return true;
}

static json_t *make_request(const Submission *submission)
{
    json_t *body = json_pack("{s:o, s:o, s:s, s:b}", "spec", spec_to_brief_json(submission->spec),
                             "origin", origin_to_json(submission->origin), "token",
                             submission->token, "offers_copy", !submission->has_chosen_copy);

    /* On a TPU slice, a job that does not say gets all of them. */
    if (!submission->spec->has_hosts && submission->spec->hosts == 1)
        json_object_del(json_object_get(body, "spec"), "hosts");
    if (submission->extras)
        json_object_update(body, submission->extras);
    if (submission->amendment)
        submission->amendment->amend(body, submission->amendment->data);
    return body;
}

/* A request for another purpose than the submission's own is only a check, and tells of nothing. */
static json_t *post(Submission *submission, SubmissionPurpose purpose, Error **err)
{
    g_autoptr(json_t) body = make_request(submission);

    if (purpose == FOR_QUEUE && submission->before_queueing) {
        submission->before_queueing();
        submission->before_queueing = NULL;
    }
    return client_call(
        &(ApiCall){"POST", routes[purpose], body, .is_quiet = purpose != submission->purpose}, err);
}

/* Whether the hosts of the job's pool have this machine's files. The doctor reports any refusal. */
static bool pool_has_files(const Submission *submission, Error **err)
{
    g_autoptr(json_t) body = make_request(submission);
    g_autoptr(Error) refusal = NULL;

    json_object_set_new(body, "asks_files", json_true());

    g_autoptr(json_t) reply =
        client_call(&(ApiCall){"POST", routes[FOR_DRY_RUN], body, .is_quiet = true},
                    submission->purpose == FOR_DOCTOR ? &refusal : err);

    return json_get_bool(reply, "has_files");
}

/* Members start at different times, and must not run whatever the directory has by then. */
static bool copies_tree(const Submission *submission)
{
    const Spec *spec = submission->spec;

    return (spec->sweep || (submission->amendment && submission->amendment->copies_tree)) &&
           !spec->working_dir && !spec->in_place && !spec->container.image;
}

static bool list_tree(Submission *submission, bool is_frugal, Error **err)
{
    submission->files = linked_list_tree(submission->spec, submission->origin, is_frugal, err);
    return !*err && (!submission->files || !recorded_code(submission) ||
                     recorded_restore(submission->files, &submission->origin->code, err));
}

/* Without this, the job would run today's code under the old one's name. */
static bool check_has_recorded_code(const Submission *submission, Error **err)
{
    if (!recorded_code(submission) || submission->origin->copy.tree)
        return true;
    fail(err, ERROR_CONFLICT,
         "the job's code has changed, and can be brought back only for a plain process that starts "
         "in the work tree, on this machine or a shared disk");
    return error_remedy(err, "give --code current to run the code as it is now");
}

/* For a job whose paths are this machine's. */
static bool list_files(Submission *submission, Error **err)
{
    Spec *spec = submission->spec;
    Origin *origin = submission->origin;

    if (submission->has_chosen_copy)
        return true;
    if (copies_tree(submission) && submission->git_trouble)
        say("warning: the members will run in place, whatever becomes of the code, since: %s",
            submission->git_trouble->message);
    if (!spec->working_dir && !(copies_tree(submission) && origin->code.root))
        return true;

    bool has_files = !spec->container.image && pool_has_files(submission, err);

    if (!*err && spec->working_dir)
        submission->files =
            has_files ? linked_list(spec, origin, err) : snapshot_list(spec, true, err);
    else if (has_files)
        list_tree(submission, false, err);
    return !*err;
}

/* The job can do without git, so it is no reason to refuse one. */
static void complete_copy(Submission *submission)
{
    FileList *files = submission->files;
    Origin *origin = submission->origin;
    g_autoptr(Error) error = NULL;

    g_strfreev(origin->copy.left_out);
    origin->copy.left_out = g_strdupv(files->left_out);
    if (submission->purpose == FOR_QUEUE && origin->code.root && !files->refuses_repository &&
        !repository_add(files, &origin->code, origin->copy.has_links, &error))
        say("warning: git will not work in the job's copy, since: %s", error->message);
}

static bool is_named(const Spec *spec, const char *path)
{
    for (char **word = spec->command; *word; word++)
        if (g_str_has_suffix(*word, strrchr(path, '/') ? strrchr(path, '/') + 1 : path))
            return true;
    return g_str_has_suffix(path, ".py") && spec->container.image;
}

/* Of its files, a check can depend only on programs, and on the script that one is given. */
static void keep_only_programs(FileList *files, const Spec *spec)
{
    for (guint i = files->items->len; i-- > 0;) {
        const FileEntry *item = &g_array_index(files->items, FileEntry, i);

        if (S_ISREG(item->mode) && !(item->mode & S_IXUSR) && !is_named(spec, item->path)) {
            files->size -= item->size;
            g_array_remove_index(files->items, i);
        }
    }
}

static json_t *post_with_snapshot(Submission *submission, Error **err)
{
    if (submission->files)
        complete_copy(submission);
    if (!submission->files || submission->purpose == FOR_DRY_RUN)
        return post(submission, submission->purpose, err);
    if (submission->purpose == FOR_DOCTOR)
        keep_only_programs(submission->files, submission->spec);
    else if (submission->files->size > QUICK_SNAPSHOT)
        json_decref(post(submission, FOR_DRY_RUN, err));
    for (int tries = 1; !*err; tries++) {
        g_free(submission->origin->snapshot);
        submission->origin->snapshot = snapshot_upload(submission->files, err);

        json_t *job = *err ? NULL : post(submission, submission->purpose, err);

        if (job)
            return job;
        if ((*err)->code == ERROR_BUSY && tries < MAX_UPLOADS)
            g_clear_pointer(err, error_free);
    }
    return NULL;
}

static json_t *post_frugally(Submission *submission, Error **err)
{
    g_clear_pointer(err, error_free);
    g_clear_pointer(&submission->files, file_list_free);

    json_t *reply = list_tree(submission, true, err) ? post_with_snapshot(submission, err) : NULL;

    if (!reply && (*err)->code == ERROR_TOO_LARGE && !submission->origin->snapshot)
        error_remedy(err, "link a large directory with --link PATH, or add --in-place");
    return reply;
}

/* Only the daemon knows whether the job's pool has this machine's files. */
static json_t *offer(Submission *submission, Error **err)
{
    if (!check_has_recorded_code(submission, err))
        return NULL;
    if (submission->files && !submission->spec->container.image)
        warn_of_live_code(submission->spec, submission->files);

    g_autoptr(json_t) reply = post_with_snapshot(submission, err);

    /* A copy that nobody has asked for must not keep the job from running. */
    if (!reply && (*err)->code == ERROR_TOO_LARGE && submission->origin->copy.tree)
        return post_frugally(submission, err);
    if (!json_get_bool(reply, "wants_copy"))
        return g_steal_pointer(&reply);
    submission->has_chosen_copy = true;
    return choose_copy(submission, "an empty directory", err) ? post_with_snapshot(submission, err)
                                                              : NULL;
}

static json_t *queue_job(const Args *args, Submission *submission, Error **err)
{
    json_t *job = collect_with_input(args, submission, err) && list_files(submission, err)
                      ? offer(submission, err)
                      : NULL;

    if (job && submission->files && submission->origin->copy.tree)
        linked_tell_of_tree(job, submission->origin, submission->files);
    if (job && !remote_is_set())
        warn_of_failed_checks(job, submission->spec, submission->origin);
    return job;
}

static bool print_plan(const Args *args, Submission *submission, Error **err)
{
    g_autoptr(json_t) plan =
        collect_with_input(args, submission, err) && list_files(submission, err)
            ? offer(submission, err)
            : NULL;

    if (!plan)
        return false;
    if (json_has(plan, "caveat"))
        say("%s", json_get_string(plan, "caveat"));
    if (args_has(args, "--json"))
        dry_run_print_json(plan, submission->files);
    else
        dry_run_print(args->spec, plan, submission->files);
    return true;
}

json_t *submit_job(const Args *args, void (*before_queueing)(void), Error **err)
{
    g_auto(Submission) submission = {.purpose = FOR_QUEUE, .before_queueing = before_queueing};

    return queue_job(args, &submission, err);
}

json_t *submit_amended(const Args *args, const Amendment *amendment, Error **err)
{
    g_auto(Submission) submission = {
        .purpose = args_has(args, "--dry-run") ? FOR_DRY_RUN : FOR_QUEUE, .amendment = amendment};

    if (submission.purpose == FOR_QUEUE)
        return queue_job(args, &submission, err);
    print_plan(args, &submission, err);
    return NULL;
}

json_t *submit_to_doctor(Spec *spec, char **command, json_t *extras, Error **refusal, Error **err)
{
    g_auto(Submission) submission = {.purpose = FOR_DOCTOR, .extras = extras};

    if (collect(spec, command, &submission, refusal) && list_files(&submission, refusal))
        return offer(&submission, err);
    if (submission.has_lost_connection)
        *err = g_steal_pointer(refusal);
    return NULL;
}

int submit_dry_run(const Args *args, Error **err)
{
    g_auto(Submission) submission = {.purpose = FOR_DRY_RUN};

    return print_plan(args, &submission, err) ? EXIT_SUCCESS : EXIT_REFUSED;
}
