#include "server/services/trash.h"

#include <sys/stat.h>

#include "base/tree.h"
#include "job/discard.h"
#include "job/places.h"
#include "queue/store/results.h"
#include "rt/clock.h"
#include "server/core/attempt_table.h"
#include "server/core/files.h"
#include "server/core/tasks.h"
#include "server/core/users.h"

/* Consumes what job/discard.h describes. */
static bool throw_away(Server *server, uid_t owner, json_t *what)
{
    QueueUser *user = user_of(server, owner);
    g_autoptr(json_t) consumed = what;

    if (user->uid == geteuid())
        return discard(user->state_dir, consumed, NULL);
    json_array_append(user->trash, consumed);
    return true;
}

static bool throw_away_snapshot(Server *server, uid_t owner, const char *key)
{
    return store_is_snapshot_unused(server->store, key) &&
           throw_away(server, owner, json_pack("{s:s}", "snapshot", key));
}

static void trash_job(Server *server, const Job *job, bool purges)
{
    json_int_t first = job->id;
    json_int_t last = job->id + job->members;

    if (!job->is_removed)
        files_remove_logs(server->home, job);
    if (job->snapshot && !purges && !results_find_user(server->store, job))
        throw_away(
            server, job->owner,
            json_pack("{s:I, s:I, s:s}", "first", first, "last", last, "pruning", job->snapshot));
    json_array_append_new(
        user_of(server, job->owner)->trash,
        json_pack("{s:I, s:I, s:b}", "first", first, "last", last, "purge", purges));
}

void trash_jobs(Server *server, const GPtrArray *jobs, bool purges)
{
    for (guint i = 0; i < jobs->len; i++)
        trash_job(server, jobs->pdata[i], purges);
    /* Last, since a copy is compared with its snapshot, which several of the jobs may share. */
    for (guint i = 0; i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];

        if (job->snapshot)
            throw_away_snapshot(server, job->owner, job->snapshot);
        if (job->resumed_snapshot)
            throw_away_snapshot(server, job->owner, job->resumed_snapshot);
    }
}

static void log_reply(json_t *reply, const Error *error, void *data G_GNUC_UNUSED)
{
    g_autoptr(Error) trouble = NULL;

    if (error || !json_check_reply(json_object_get(reply, "trouble"), &trouble))
        server_log("%s", (error ? error : trouble)->message);
    json_for_item(result, json_object_get(reply, "deleted")) {
        g_autofree char *path = json_dup_bytes(json_object_get(result, "path"));

        server_log("deleted %s", path ? path : "");
    }
}

static bool ask_worker(Server *server, QueueUser *user, WorkerReply *callback, void *data)
{
    Task task = server_task(server, TASK_TIDY, user->uid);

    task.question = user->trash;

    bool is_sent =
        workers_ask(server->workers, &task, NULL, callback ? callback : log_reply, data, NULL);

    if (is_sent)
        json_array_clear(user->trash);
    return is_sent;
}

/* The callback waits for one user's worker. Only an administrator's call needs several. */
bool trash_empty(Server *server, WorkerReply *callback, void *data)
{
    QueueUser *last = NULL;
    GHashTableIter users;
    void *value;

    g_hash_table_iter_init(&users, server->users);
    while (g_hash_table_iter_next(&users, NULL, &value)) {
        if (json_array_size(((QueueUser *)value)->trash) == 0)
            continue;
        if (last)
            ask_worker(server, last, NULL, NULL);
        last = value;
    }
    return ask_worker(server, last ? last : user_of(server, geteuid()), callback, data);
}

void trash_snapshot(Server *server, uid_t owner, const char *key)
{
    if (throw_away_snapshot(server, owner, key))
        trash_empty(server, NULL, NULL);
}

/* The directory may have been the user's before it was the queue's, and may still be. */
static GStrv list_own(Server *server, const char *place, const char *pattern)
{
    g_autofree char *dir = home_path(server->home, "%s", place);
    g_auto(GStrv) names = directory_names(dir);
    g_autoptr(GRegex) regex =
        g_regex_new(pattern, G_REGEX_RAW | G_REGEX_ANCHORED | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    int64_t created_ms = store_created_ms(server->store);

    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(dir, *name, NULL);
        struct stat status;

        if (g_regex_match(regex, *name, 0, NULL) && lstat(path, &status) == 0 &&
            timespec_ms(status.st_mtim) > created_ms)
            g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

/* The journals among them are of attempts that an earlier daemon prepared, and never committed. */
static void remove_unused(Server *server)
{
    g_auto(GStrv) cached = list_own(server, PLACE_CACHE,
                                    "([0-9a-f]{64}|token-[0-9a-f]{32}|s(queue|info|control)-["
                                    "0-9a-f]{16}(\\.\\w+)?)(\\.\\w{6})?$");
    g_auto(GStrv) sockets = list_own(server, PLACE_SOCKETS, "\\d+\\.");
    g_auto(GStrv) journals = list_own(server, PLACE_JOURNALS, "\\d+\\.\\d+$");
    struct stat status;

    for (char **path = cached; *path; path++)
        unlink(*path);
    for (char **path = sockets; *path; path++)
        if (!attempts_journal(server->attempts, files_job_of(*path)) &&
            lstat(*path, &status) == 0 && S_ISSOCK(status.st_mode))
            unlink(*path);
    for (char **path = journals; *path; path++) {
        const ActiveAttempt *attempt = attempts_find(server->attempts, files_job_of(*path));

        if (!attempt || !g_str_equal(attempt->path, *path))
            unlink(*path);
    }
}

void trash_leftovers(Server *server)
{
    g_auto(GStrv) snapshots =
        list_own(server, PLACE_SNAPSHOTS, "([0-9a-f]{64}|new\\.[A-Z0-9]{6})$");

    for (char **path = snapshots; *path; path++)
        throw_away_snapshot(server, geteuid(), strrchr(*path, '/') + 1);
    remove_unused(server);
    store_end(server->store, NULL);

    g_auto(GStrv) trash = discard_list_trash(server->home->state_dir);

    if (*trash)
        trash_empty(server, NULL, NULL);
}
