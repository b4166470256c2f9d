#include "cli/cmd/cp.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/tool.h"
#include "base/tree.h"
#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/ssh/handshake.h"
#include "cli/ssh/session.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "job/mount.h"
#include "proto/bundle.h"
#include "proto/results.h"
#include "rt/clock.h"

/* Of the directory that a source is in. */
typedef enum {
    USED_BY_JOB_ALONE, /* chipq has made it for the job, and no other uses it */
    USED_BY_ANY_JOB,   /* such as a --job-dir */
    USED_BY_SUBMITTER, /* where the job ran, with no copy */
} DirectoryUse;

/* Of files that must be sent: by a running init on a cluster, or from CHIPQ_HOST. */
typedef struct {
    const json_t *job;
    int64_t rank;
    const char *path;
    const char *target; /* "-" is standard output */
    bool overwrites;    /* without asking */
} RemoteCopy;

/* Links count as files. */
static const FTSENT *walk_next_file(FTS *walk)
{
    const FTSENT *entry = NULL;

    while (walk && (entry = fts_read(walk)) && entry->fts_info != FTS_F &&
           entry->fts_info != FTS_SL)
        continue;
    return entry;
}

/*
 * Among others' files, one may have been moved into place with the time that it had before. One
 * that was fetched has its time from another machine's clock.
 */
static int64_t written_ms(const json_t *job, const struct stat *status, bool is_shared)
{
    return timespec_ms(is_shared || json_get_bool(job, "remote_files") ? status->st_ctim
                                                                       : status->st_mtim);
}

static bool refuse_late(const json_t *job, const char *file, Error **err)
{
    g_autofree char *label = label_of(job);

    fail(err, ERROR_CONFLICT,
         "%s was written after %s ended, or moved or changed, so it may not be that job's", file,
         label);
    return error_remedy(err, "to take it as it is now, copy it from that path; jobs that save in "
                             "$CHIPQ_JOB_DIR each have a directory of their own");
}

/*
 * Refuses if a file in the source was written after the job's end, and warns of one that is older
 * than the job. A folder of the job's own may have had a note added since, and gets a warning too.
 */
static bool check_times(const json_t *job, const char *source, DirectoryUse use, Error **err)
{
    int64_t ended_ms = json_get_thousandths(job, "ended_at");
    bool is_shared = use == USED_BY_SUBMITTER;
    g_autoptr(FTS) walk = tree_walk(source, 0);

    for (const FTSENT *entry; (entry = walk_next_file(walk));) {
        int64_t time_ms = written_ms(job, entry->fts_statp, is_shared);

        if (ended_ms && time_ms > ended_ms) {
            if (use != USED_BY_JOB_ALONE || entry->fts_level == 0)
                return refuse_late(job, entry->fts_path, err);
            say("warning: not all of it is as the job left it: %s is newer", entry->fts_path);
            break;
        }
        /* The times of files come from a clock that lags by up to a hundredth of a second. */
        if (is_shared && entry->fts_level == 0 &&
            time_ms + 10 < json_get_thousandths(job, "submitted_at"))
            say("warning: %s is older than the job, which has not written it", source);
    }
    return true;
}

static bool would_be_lost(const char *path)
{
    struct stat status;

    return !g_regex_match_simple("^/dev/(std|fd/)", path, G_REGEX_RAW, 0) &&
           stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* The first file that copying the source to the target would overwrite; or NULL. */
static char *find_clash(const char *source, const char *target)
{
    g_autoptr(FTS) walk = tree_walk(source, 0);

    for (const FTSENT *entry; (entry = walk_next_file(walk));) {
        g_autofree char *path = g_build_filename(target, entry->fts_path + strlen(source), NULL);

        if (would_be_lost(path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* Asks on a terminal, and otherwise refuses. The question is about that file and any others. */
static bool may_overwrite(const char *clash, Error **err)
{
    g_autofree char *name = text_printable(clash);
    char answer[16] = "";

    if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO)) {
        fprintf(stderr, "chipq: overwrite %s, and any other file that is in the way? [y/N] ", name);
        if (fgets(answer, sizeof answer, stdin) && g_ascii_tolower(*answer) == 'y')
            return true;
    }
    fail(err, ERROR_CONFLICT, "%s is there already, and is left as it is", clash);
    return error_remedy(err, "copy to another place, or add --force to overwrite it");
}

/* Once it has ended, or between its attempts, what has come home is all that there is. */
static bool is_on_cluster(const json_t *job)
{
    return json_get_bool(job, "remote_files") &&
           text_matches("^(starting|running)$", json_get_string(job, "state"));
}

/* A --job-dir on a cluster may have the path of another directory of this machine. */
static bool has_remote_job_dir(const json_t *job)
{
    const json_t *spec = json_object_get(job, "spec");

    return json_get_bool(job, "remote_files") && json_has(spec, "job_dir") &&
           !json_get_bool(spec, "fetch_job_dir");
}

/* For a job on a cluster: the command line that has its init write that path as a bundle. */
static GStrv ask_for_sender(const json_t *job, int64_t rank, const char *path, Error **err)
{

    g_autofree char *route = g_strdup_printf("/v1/jobs/%" PRId64 "/exec", json_get_int(job, "id"));
    json_t *body = json_pack("{s:o, s:I}", "send", json_bytes(path), "rank", (json_int_t)rank);
    g_autoptr(json_t) reply = client_post(route, body, err);

    return json_dup_bytes_list(json_object_get(reply, "argv"));
}

/* Unless the status is 0, sets either the error or the file that is in the way. */
static bool check_transfer(int status, const char *complaint, char **clash, Error **err)
{
    if (status == 0)
        return true;
    if (complaint && WIFEXITED(status) && WEXITSTATUS(status) == BUNDLE_EXIT_CLASH) {
        *clash = g_strdup(complaint);
        return false;
    }

    const char *text = complaint ? complaint : "the connection was lost";

    fail(err, ERROR_SYSTEM, "%s", text + (g_str_has_prefix(text, "chipq: ") ? sizeof "chipq:" : 0));
    return error_remedy(err, "check both paths, which take no wildcards; JOB: alone is the whole "
                             "job directory; if the connection was lost, copy again");
}

/* Both ends write their complaints to one file, where the first is the cause. */
static bool copy_from_cluster(const RemoteCopy *copy, char **receiver, char **clash, Error **err)
{
    g_auto(GStrv) sender = ask_for_sender(copy->job, copy->rank, copy->path, err);
    AUTO_FD errors = sender ? memory_file("", 0, err) : -1;
    int status = 0;
    int ends[2];

    if (errors < 0 || (pipe2(ends, O_CLOEXEC) < 0 && !fail_errno(err, "cannot make a pipe")))
        return false;

    pid_t from = spawn_attached(sender, -1, ends[1], errors, err);
    pid_t to = from < 0 ? -1 : spawn_attached(receiver, ends[0], STDOUT_FILENO, errors, err);

    close(ends[0]);
    close(ends[1]);
    if (to < 0)
        return false;
    waitpid(to, &status, 0);
    kill(from, SIGTERM);
    waitpid(from, NULL, 0);

    g_autofree char *complaint = complaint_read(errors);

    return check_transfer(status, complaint, clash, err);
}

static bool copy_through_ssh(const RemoteCopy *copy, char **receiver, char **clash, Error **err)
{
    g_auto(SshSession) session = NO_SESSION;
    json_t *details = json_pack("{s:O, s:I, s:o}", "job", json_object_get(copy->job, "id"), "rank",
                                (json_int_t)copy->rank, "path", json_bytes(copy->path));
    g_autoptr(json_t) handshake = session_open(&session, REMOTE_OP_SEND, details, NULL, err);
    pid_t pid =
        handshake ? spawn_attached(receiver, session.fd, STDOUT_FILENO, session.errors, err) : -1;
    int status = -1;

    if (pid < 0)
        return false;
    waitpid(pid, &status, 0);

    g_autofree char *complaint = session_complaint(&session);

    return check_transfer(status, complaint, clash, err);
}

/* What will come is not known beforehand, so the copy stops at a clash, and starts anew. */
static bool copy_remote(const RemoteCopy *copy, Error **err)
{
    const char *target = copy->target;
    g_autofree char *init = program_find("chipq-init", err);
    g_autofree char *real = g_str_equal(target, "-") ? g_strdup(target) : realpath(target, NULL);
    g_autofree char *whole = real ? g_strdup(real) : g_canonicalize_filename(target, NULL);

    for (bool overwrites = copy->overwrites; init; overwrites = true) {
        char *receiver[] = {init, "receive", whole, overwrites ? "overwrite" : NULL, NULL};
        g_autofree char *clash = NULL;

        if ((remote_is_set() ? copy_through_ssh : copy_from_cluster)(copy, receiver, &clash, err))
            return true;
        if (!clash || !may_overwrite(clash, err))
            break;
    }
    return false;
}

/* One of a job's two directories. */
typedef struct {
    const char *member; /* of the job */
    const char *inside; /* where a container has it */
} JobDirectory;

static const JobDirectory roots[] = {{"job_dir", CONTAINER_JOB_DIR}, {"directory", CONTAINER_COPY}};

/* Both a name and a path may have colons in them. */
static json_t *find_job(const char *source, const char **path, Error **err)
{
    const char *colon = strchr(source, ':');

    if (!colon) {
        fail(err, ERROR_INVALID, "'%s' names no job", source);
        error_remedy(err, "write chipq cp JOB:PATH DEST; nothing can be copied into a job");
    }
    for (; colon; colon = strchr(colon + 1, ':')) {
        g_autofree char *name = g_strndup(source, colon - source);
        g_autoptr(Error) later = NULL;
        json_t *job = client_get_job(name, *err ? &later : err);

        if (job) {
            g_clear_pointer(err, error_free);
            *path = colon + 1;
            return job;
        }
    }
    return NULL;
}

/* The path from that root, or NULL if it is absolute and leads elsewhere. */
static const char *path_from(const JobDirectory *kind, const char *root, const char *path)
{
    const char *rest = path_within(root, path);

    if (*path != '/')
        return path;
    return rest ? rest : path_within(kind->inside, path);
}

/* A link that a container has made names its target as the container saw it. */
static char *follow_links(const JobDirectory *kind, const char *root, const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", 0);
    char *whole = g_strdup(root);

    for (char **step = steps; *step; step++) {
        g_autofree char *outer = whole;
        g_autofree char *inner = g_build_filename(outer, *step, NULL);
        g_autofree char *target = g_file_read_link(inner, NULL);
        const char *rest = target ? path_within(kind->inside, target) : NULL;

        whole = rest ? g_build_filename(root, rest, NULL) : g_steal_pointer(&inner);
    }
    return whole;
}

/* Nor must such a link bring out a file of this machine. */
static char *resolve(const JobDirectory *kind, const char *root, const char *path, Error **err)
{
    g_autofree char *whole = follow_links(kind, root, path);
    g_autofree char *real_root = realpath(root, NULL);
    g_autofree char *real = real_root ? realpath(whole, NULL) : NULL;

    if (!real || path_within(real_root, real))
        return g_steal_pointer(&real);
    fail(err, ERROR_INVALID, "%s leads out of the job's directories, to %s", path, real);
    error_remedy(err, "if that is what you want, copy it with cp");
    return NULL;
}

/* Where ranks have written the same path, all but one have come home under a name of their own. */
static char *resolve_for_rank(const JobDirectory *kind, const char *root, const char *path,
                              int64_t rank, Error **err)
{
    g_autofree char *own = g_strdup_printf("%s" RESULTS_RANK_SUFFIX "%" PRId64, path, rank);
    char *found = resolve(kind, root, own, NULL);

    return found ? found : resolve(kind, root, path, err);
}

static void refuse_path(const json_t *job, const char *path, Error **err)
{
    g_autofree char *label = label_of(job);
    g_autofree char *job_dir = json_dup_bytes(json_object_get(job, "job_dir"));
    g_autofree char *directory = json_dup_bytes(json_object_get(job, "directory"));
    g_autofree char *not_uploaded = not_uploaded_of(job);
    g_autofree char *hosts = format_host_names(hosts_of(job), SIZE_MAX);

    if (json_get_bool(job, "private")) {
        fail(err, ERROR_FORBIDDEN, "you may not copy from %s, which is %s's", label,
             json_get_string(job, "user"));
        error_remedy(err, "ask them");
        return;
    }
    if (!job_dir) {
        fail(err, ERROR_NOT_FOUND, "%s has not run, and has no job directory", label);
        error_remedy(err, "see why: chipq why %" PRId64, json_get_int(job, "id"));
        return;
    }
    if (is_bucket(job_dir))
        fail(err, ERROR_NOT_FOUND, "the job directory of %s is %s, and cp reads no bucket", label,
             job_dir);
    else if (has_remote_job_dir(job))
        fail(err, ERROR_NOT_FOUND, "%s is not running, and its job directory is %s", label,
             job_dir);
    else
        fail(err, ERROR_NOT_FOUND, "%s has no '%s' in %s%s%s", label, path, job_dir,
             directory ? " or in " : "", directory ? directory : "");
    if (not_uploaded)
        error_remedy(err, "what it could not upload is in %s", not_uploaded);
    else if (is_bucket(job_dir))
        error_remedy(err, "use %s", *job_dir == 'g' ? "gcloud storage cp" : "aws s3 cp");
    else if (has_remote_job_dir(job) && *hosts)
        error_remedy(err, "copy it from %s with scp or rsync", hosts);
    else if (has_remote_job_dir(job))
        error_remedy(err, "copy from a running job that has that --job-dir");
    else if (*path == '/' && !json_has(job, "ended_at"))
        error_remedy(err, "for a file elsewhere in it: chipq exec %" PRId64 " -- cat PATH",
                     json_get_int(job, "id"));
    else
        error_remedy(
            err, "check the path, which takes no wildcards; JOB: alone is the whole job directory");
}

static DirectoryUse directory_use(const json_t *job, bool is_job_dir)
{
    if (!is_job_dir && !json_has(job, "snapshot") && !json_get_bool(job, "remote_files"))
        return USED_BY_SUBMITTER;
    return json_get_bool(job, "results_in_use") ||
                   (is_job_dir && json_has(json_object_get(job, "spec"), "job_dir"))
               ? USED_BY_ANY_JOB
               : USED_BY_JOB_ALONE;
}

/* What a plain process has written through the links of its copy is among the user's own files. */
static char *find_behind_link(const json_t *job, const char *path)
{
    const json_t *spec = json_object_get(job, "spec");
    g_autofree char *directory = json_dup_bytes(json_object_get(job, "directory"));
    g_autofree char *original = json_dup_bytes(json_object_get(spec, "working_dir"));
    g_autofree char *whole = directory && original && *path && *path != '/' &&
                                     !json_has(spec, "image") && !json_get_bool(job, "remote_files")
                                 ? g_build_filename(directory, path, NULL)
                                 : NULL;
    g_autofree char *root = whole ? realpath(original, NULL) : NULL;
    g_autofree char *copy = root ? realpath(directory, NULL) : NULL;
    g_autofree char *real = copy ? realpath(whole, NULL) : NULL;

    return real && path_within(root, real) && !path_within(copy, real) ? g_steal_pointer(&real)
                                                                       : NULL;
}

static char *find_file(const json_t *job, int64_t rank, const char *path, Error **err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(roots) && !*err; i++) {
        g_autofree char *root = json_dup_bytes(json_object_get(job, roots[i].member));
        bool is_here = root && !is_bucket(root) && !(i == 0 && has_remote_job_dir(job));
        g_autofree char *linked = i > 0 ? find_behind_link(job, path) : NULL;

        if (linked)
            return check_times(job, linked, USED_BY_SUBMITTER, err) ? g_steal_pointer(&linked)
                                                                    : NULL;

        const char *rest = is_here ? path_from(&roots[i], root, path) : NULL;
        /* "JOB:" is the job directory, and never falls through to the other. */
        g_autofree char *found =
            rest && (*path || i == 0) ? resolve_for_rank(&roots[i], root, rest, rank, err) : NULL;

        if (found && check_times(job, found, directory_use(job, i == 0), err))
            return g_steal_pointer(&found);
    }
    if (!*err)
        refuse_path(job, path, err);
    return NULL;
}

/* Under the name that was asked for, which may be that of a link. */
static char *choose_target(const char *given, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    bool goes_inside = g_file_test(given, G_FILE_TEST_IS_DIR) || g_str_has_suffix(given, "/");

    if (g_str_has_suffix(given, "/"))
        g_mkdir_with_parents(given, 0777);
    if (g_str_equal(given, "-") || g_str_equal(name, "."))
        goes_inside = false;
    return g_build_filename(given, goes_inside ? name : NULL, NULL);
}

GStrv cp_find_sender(int64_t job_id, int64_t rank, const char *path, Error **err)
{
    g_autofree char *id = g_strdup_printf("%" PRId64, job_id);
    g_autoptr(json_t) job = client_get_job(id, err);

    if (is_on_cluster(job))
        return ask_for_sender(job, rank, path, err);

    g_autofree char *source = job ? find_file(job, rank, path, err) : NULL;
    g_autofree char *init = source ? program_find("chipq-init", err) : NULL;

    return init ? g_strdupv((char *[]){init, "send", source, NULL}) : NULL;
}

static bool copy_local(const char *source, const char *target, bool overwrites, Error **err)
{
    const char *const argv[] = {"cp", "-RT", "--preserve=timestamps", "--", source, target, NULL};
    g_autofree char *clash =
        overwrites || g_str_equal(target, "-") ? NULL : find_clash(source, target);

    if (clash && !may_overwrite(clash, err))
        return false;
    if (g_str_equal(target, "-") && execlp("cat", "cat", "--", source, NULL) < 0)
        return fail_errno(err, "cannot start cat");
    if (tool_succeeds(&(Tool){.argv = argv, .stays_attached = true}, err))
        return true;
    if (strstr((*err)->message, "for reading") || strstr((*err)->message, "cannot access"))
        return error_remedy(err,
                            "what another --user keeps private is yours once the job has ended");
    return error_remedy(err,
                        "name another place on this machine, where you may write and have room");
}

static int cp(const Args *args, Error **err)
{
    const char *path = NULL;
    int64_t rank = 0;
    g_autoptr(json_t) job = args_integer(args, "--rank", 0, SPEC_MAX_HOSTS, &rank, err)
                                ? find_job(args->operands[0], &path, err)
                                : NULL;

    if (json_has(job, "sweep")) {
        fail(err, ERROR_INVALID, "job %" PRId64 " is a sweep", json_get_int(job, "id"));
        return error_remedy(err, "name one of the members that `chipq ls %" PRId64 "` lists",
                            json_get_int(job, "id"));
    }

    bool is_remote = job && (remote_is_set() || is_on_cluster(job));
    g_autofree char *source = job && !is_remote ? find_file(job, rank, path, err) : NULL;

    if (!source && !is_remote)
        return EXIT_REFUSED;

    g_autofree char *target = choose_target(args->operands[1], path);
    bool is_forced = args_has(args, "--force");

    if (!is_remote)
        copy_local(source, target, is_forced, err);
    else
        copy_remote(&(RemoteCopy){job, rank, path, target, is_forced}, err);
    return EXIT_SUCCESS;
}

const Command cp_command = {
    .name = "cp",
    .operands = "JOB:PATH DEST",
    .summary = "Copy results out of a job's directories; a DEST of - is standard output",
    .details = "PATH is looked for in the job directory, and then in the directory where the job "
               "ran. JOB: alone is the whole job directory. A file that was written after the "
               "job's end is refused.",
    .examples = EXAMPLES({"Fetch a checkpoint", "chipq cp big:model.pt ."}),
    .min_operands = 2,
    .options =
        (const CliOption[]){
            {"--rank", 0, "N", "On other machines, copy that rank's version (default 0)"},
            {"--force", 'f', NULL, "Overwrite files without asking"},
            {0},
        },
    .run = cp,
};
