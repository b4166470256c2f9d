#include "cli/client/follow.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/term/job_text.h"
#include "cli/term/progress.h"
#include "cli/term/report.h"
#include "proto/launch_spec.h"

enum {
    MAX_SILENT_TRIES = 5,
    BUSY_PAUSE_MS = 1000,
    /* A longer line is broken, so that output without newlines still appears. */
    MAX_LINE = 1024 * 1024,
};

typedef struct {
    const FollowRequest *request;
    json_t *job; /* its id, name and hosts, once the daemon has said */
    char *label;
    Progress progress;

    /* Logs that get a prefix are written in whole lines. Without one, bytes pass unchanged. */
    bool names_ranks;
    int prefixed_ranks; /* all or none */
    GString **pending;  /* for each of those, the line that has not ended yet */

    bool started;
    bool waited;
    bool was_in_line;
    bool server_stopped;
    bool server_busy;
    json_t *result;

    /* If the stream has a sweep's members in it. */
    GHashTable *members; /* of MemberFollower, by id as text */
    json_t *speaker;     /* the event that has said whose the next ones are; NULL for its own */
} Follower;

typedef struct {
    Follower follower;
    FollowRequest request;
    char *prefix;
} MemberFollower;

static void follower_clear(Follower *follower)
{
    progress_end(&follower->progress);
    for (int rank = 0; rank < follower->prefixed_ranks; rank++)
        g_string_free(follower->pending[rank], true);
    g_free(follower->pending);
    json_decref(follower->job);
    json_decref(follower->result);
    json_decref(follower->speaker);
    g_clear_pointer(&follower->members, g_hash_table_unref);
    g_free(follower->label);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Follower, follower_clear)

static void member_follower_free(void *data)
{
    MemberFollower *member = data;

    follower_clear(&member->follower);
    g_free(member->prefix);
    g_free(member);
}

static bool put(FILE *log, const char *bytes, size_t len, Error **err)
{
    return (fwrite(bytes, 1, len, log) == len && fflush(log) == 0) ||
           fail_errno(err, "cannot write the log");
}

/* A carriage return ends a line too, or a progress bar would show only once it was full. */
static bool ends_line(const GString *text, size_t at)
{
    return text->str[at] == '\n' ||
           (text->str[at] == '\r' && at + 1 < text->len && text->str[at + 1] != '\n');
}

static bool put_lines(Follower *follower, int rank, Error **err)
{
    GString *pending = follower->pending[rank];
    g_autoptr(GString) prefix = g_string_new(NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    gssize start = 0;

    if (follower->request->prefix)
        g_string_append_printf(prefix, "[%s] ", follower->request->prefix);
    if (follower->names_ranks)
        g_string_append_printf(prefix, "[rank %d] ", rank);
    for (gssize at = 0; at < (gssize)pending->len; at++) {
        if (ends_line(pending, at)) {
            g_string_append(lines, prefix->str);
            g_string_append_len(lines, pending->str + start, at + 1 - start);
            start = at + 1;
        }
    }
    g_string_erase(pending, 0, start);
    return put(follower->request->log, lines->str, lines->len, err);
}

static bool end_line(Follower *follower, int rank, Error **err)
{
    if (follower->pending[rank]->len == 0)
        return true;
    g_string_append_c(follower->pending[rank], '\n');
    return put_lines(follower, rank, err);
}

static bool end_all_lines(Follower *follower, Error **err)
{
    for (int rank = 0; rank < follower->prefixed_ranks; rank++)
        if (!end_line(follower, rank, err))
            return false;
    return true;
}

static bool has_members_to_follow(const Follower *follower)
{
    return json_get_int(follower->job, "members") > 0 && !follower->members &&
           json_get_bool(follower->request->options, "logs");
}

static void take_job(Follower *follower, json_t *event)
{
    const FollowRequest *request = follower->request;
    int hosts = (int)json_get_int(event, "hosts");

    if (follower->job)
        return;
    follower->job = json_incref(event);
    follower->label = label_of(event);
    follower->names_ranks = hosts > 1 && !json_has(request->options, "rank");
    follower->prefixed_ranks = follower->names_ranks || request->prefix ? hosts : 0;
    follower->pending = g_new(GString *, follower->prefixed_ranks);
    for (int rank = 0; rank < follower->prefixed_ranks; rank++)
        follower->pending[rank] = g_string_new(NULL);
    follower->started = json_get_int(event, "members") > 0;
    /* After a break, a member that has started meanwhile is to be shown from its beginning. */
    if (follower->members && follower->started)
        json_object_del(request->options, "tail");
    if (has_members_to_follow(follower))
        follower->result = json_null();
}

/* The options are kept such that asking again goes on from here. */
static void mark_place(Follower *follower, int64_t attempt, const json_t *offsets)
{
    json_t *options = follower->request->options;

    json_object_set_new(options, "from_attempt", json_integer(attempt));
    json_object_set_new(options, "offsets", offsets ? json_deep_copy(offsets) : json_array());
}

static void begin_attempt(Follower *follower, const json_t *event)
{
    mark_place(follower, json_get_int(event, "number"), json_object_get(event, "offsets"));
    if (follower->waited)
        say("%s is starting", follower->label);
    follower->waited = false;
    follower->started = true;
}

/* The details of a wait are given once. As the line moves on, a line each time is enough. */
static void tell_reason(Follower *follower, const json_t *event)
{
    const char *reason = json_get_string(event, "reason");

    if (follower->was_in_line && json_has(event, "place")) {
        say("%s: %s; place in line: %" PRId64, follower->label, reason,
            json_get_int(event, "place"));
    } else {
        say("%s: %s", follower->label, reason);
        print_details(stderr, event);
    }
    follower->was_in_line = json_has(event, "place");
    follower->waited = json_get_bool(event, "queued");
}

static bool end_attempt(Follower *follower, const json_t *event, Error **err)
{
    int64_t number = json_get_int(event, "number");
    bool flushed = end_all_lines(follower, err);

    mark_place(follower, number + 1, NULL);
    if (!json_get_bool(event, "last"))
        say("%s, attempt %" PRId64 ": %s", follower->label, number,
            json_get_string(event, "reason"));
    return flushed;
}

static bool take_log(Follower *follower, const json_t *event, const char *bytes, Error **err)
{
    int rank = (int)json_get_int(event, "rank");
    int64_t size = json_get_int(event, "size");

    json_array_set_new(json_object_get(follower->request->options, "offsets"), rank,
                       json_integer(json_get_int(event, "offset") + size));
    if (!follower->prefixed_ranks)
        return put(follower->request->log, bytes, size, err);
    g_string_append_len(follower->pending[rank], bytes, size);
    return put_lines(follower, rank, err) &&
           (follower->pending[rank]->len < MAX_LINE || end_line(follower, rank, err));
}

/* Events of other kinds are a later release's, and are passed over. */
static bool take_event(Follower *follower, json_t *event, const char *bytes, Error **err)
{
    const char *kind = json_get_string(event, "event");

    if (g_str_equal(kind, "progress") && json_has(event, "text")) {
        progress_set(&follower->progress, "%s: %s", follower->label,
                     json_get_string(event, "text"));
        return true;
    }
    progress_end(&follower->progress);
    if (g_str_equal(kind, "log"))
        return take_log(follower, event, bytes, err);
    if (g_str_equal(kind, "attempt_ended"))
        return end_attempt(follower, event, err);
    if (g_str_equal(kind, "job")) {
        take_job(follower, event);
    } else if (g_str_equal(kind, "attempt")) {
        begin_attempt(follower, event);
    } else if (g_str_equal(kind, "reason")) {
        tell_reason(follower, event);
    } else if (g_str_equal(kind, "note")) {
        say("%s: %s", follower->label, json_get_string(event, "text"));
    } else if (g_str_equal(kind, "server_stopped")) {
        follower->server_stopped = true;
    } else if (g_str_equal(kind, "end")) {
        follower->result = json_incref(json_object_get(event, "job"));
    } else if (g_str_equal(kind, "done")) {
        if (!follower->started)
            say("%s has not started; `chipq why` says why", follower->label);
        follower->result = json_null();
    }
    return true;
}

static bool is_between(const json_t *event, const char *key, int64_t min, int64_t max)
{
    return json_get_int(event, key) >= min && json_get_int(event, key) <= max;
}

/* These numbers become sizes and indices. A job is named before anything of its attempts. */
static bool check_event(const Follower *follower, const json_t *event, Error **err)
{
    const char *kind = json_get_string(event, "event");
    int64_t hosts = json_get_int(follower->job, "hosts");

    if (!json_check_reply(event, err))
        return false;
    if (kind && is_between(event, "size", 0, G_MAXINT) &&
        is_between(event, "offset", 0, G_MAXINT64 / 2) &&
        is_between(event, "number", 0, G_MAXINT) &&
        (!g_str_equal(kind, "job") || is_between(event, "hosts", 1, LAUNCH_MAX_HOSTS)) &&
        (!g_str_equal(kind, "log") || is_between(event, "rank", 0, hosts - 1)) &&
        (!g_str_equal(kind, "attempt_ended") || follower->job))
        return true;
    fail(err, ERROR_SYSTEM, "the server has sent an event that makes no sense");
    return error_remedy(err, "run `chipq server stop`, and try again; jobs go on");
}

static void tell_of_failure(const json_t *member, const char *values)
{
    if (g_strcmp0(json_get_string(member, "state"), "failed") == 0)
        say("job %" PRId64 " (%s) failed: %s", json_get_int(member, "id"), values,
            json_get_string(member, "reason"));
}

/* Its options are its place in those of the sweep, so that asking again goes on with all. */
static MemberFollower *find_speaker(const Follower *sweep, const char *id)
{
    MemberFollower *member = g_hash_table_lookup(sweep->members, id);
    json_t *places = json_object_get(sweep->request->options, "places");
    const char *values = json_get_string(sweep->speaker, "values");

    if (member)
        return member;
    if (!json_has(places, id))
        json_object_set_new(places, id, json_object());
    member = g_new0(MemberFollower, 1);
    member->prefix = text_printable(values ? values : id);
    member->request = (FollowRequest){.options = json_object_get(places, id),
                                      .log = sweep->request->log,
                                      .prefix = member->prefix};
    member->follower.request = &member->request;
    json_object_set(member->request.options, "rank",
                    json_object_get(sweep->request->options, "rank"));
    g_hash_table_insert(sweep->members, g_strdup(id), member);
    return member;
}

/* Whose the event is. */
static Follower *addressee(Follower *follower, const json_t *event)
{
    g_autofree char *id = follower->speaker ? id_of(follower->speaker) : NULL;

    if (!id || g_strcmp0(json_get_string(event, "event"), "member") == 0)
        return follower;
    return &find_speaker(follower, id)->follower;
}

static bool pass_event(Follower *follower, Follower *to, json_t *event, const char *bytes,
                       Error **err)
{
    if (follower->members && g_str_equal(json_get_string(event, "event"), "member")) {
        bool is_own = json_get_int(event, "id") == json_get_int(follower->job, "id");

        json_decref(follower->speaker);
        follower->speaker = is_own ? NULL : json_incref(event);
        return true;
    }
    if (to == follower)
        return take_event(follower, event, bytes, err);
    progress_end(&follower->progress);
    if (!take_event(to, event, bytes, err) || (to->result && !end_all_lines(to, err)))
        return false;
    if (to->result) {
        g_autofree char *id = id_of(follower->speaker);

        tell_of_failure(to->result, to->request->prefix);
        g_hash_table_remove(follower->members, id);
    }
    return true;
}

/* An event is a line of JSON, followed by as many bytes as its size says. */
static bool take_events(Follower *follower, GString *in, Error **err)
{
    size_t at = 0;

    for (const char *end;
         !follower->result && at < in->len && (end = memchr(in->str + at, '\n', in->len - at));) {
        g_autoptr(json_t) event = json_parse(in->str + at, end - in->str - at, err);

        Follower *to = event ? addressee(follower, event) : NULL;

        if (!event || !check_event(to, event, err))
            return false;

        size_t next = end + 1 - in->str + json_get_int(event, "size");

        if (next > in->len)
            break;
        if (!pass_event(follower, to, event, end + 1, err))
            return false;
        at = next;
    }
    g_string_erase(in, 0, (gssize)at);
    return true;
}

/* Without a job to name, an interrupt has to wait. */
static int interrupt_fd(const Follower *follower)
{
    return follower->job && follower->request->on_interrupt ? follower->request->interrupt_fd : -1;
}

/* Returns whether fd has something to read. */
static bool poll_inputs(Follower *follower, int fd, int timeout_ms)
{
    const FollowRequest *request = follower->request;
    struct pollfd fds[] = {{fd, POLLIN, 0},
                           {interrupt_fd(follower), POLLIN, 0},
                           {request->leaves_with_reader ? STDOUT_FILENO : -1, 0, 0}};

    poll(fds, G_N_ELEMENTS(fds), timeout_ms);
    if (fds[1].revents)
        progress_end(&follower->progress);
    if (request->on_interrupt && fds[1].revents &&
        !request->on_interrupt(request->sweep ? request->sweep : follower->job))
        follower->result = json_null();
    if (fds[2].revents && !follower->result)
        follower->result = json_null();
    return fds[0].revents;
}

/* Returns false without an error if the daemon did not answer at all. */
static bool read_stream(Follower *follower, Error **err)
{
    g_autofree char *id = id_of(follower->job);
    g_autofree char *path = job_path(follower->job ? id : follower->request->job, "/watch");
    ApiCall call = {.method = "POST", .path = path, .body = follower->request->options};
    ReconnectPolicy reconnect = {json_get_bool(call.body, "follow"), interrupt_fd(follower)};
    g_auto(SshSession) connection = NO_SESSION;
    g_autoptr(GString) in = g_string_new(NULL);

    if (!connection_open(&connection, &reconnect, err)) {
        if (!*err)
            poll_inputs(follower, -1, 0);
        return true;
    }
    if (!client_open(connection.fd, &call, in, err))
        return false;
    json_decref(g_steal_pointer(&follower->speaker));
    while (take_events(follower, in, err) && !follower->result)
        if (poll_inputs(follower, connection.fd, progress_tick(&follower->progress)) &&
            (follower->result || !text_read_more(connection.fd, in)))
            break;
    return true;
}

/* Starting it again at once would undo what somebody has just asked for. */
static void await_server(Follower *follower, Error **err)
{
    follower->server_stopped = false;
    say("the server was stopped; %s is not affected, and is followed again once any chipq command "
        "has started the server",
        follower->label);
    while (!follower->result && !connection_await_daemon(interrupt_fd(follower), err) && !*err)
        poll_inputs(follower, -1, 0);
}

static void await_room(Follower *follower, Error **err)
{
    if (!follower->server_busy)
        say("%s; jobs are not affected, and this one is followed once there is room",
            (*err)->message);
    follower->server_busy = true;
    g_clear_pointer(err, error_free);
    poll_inputs(follower, -1, BUSY_PAUSE_MS);
}

/* NOLINTBEGIN(misc-no-recursion): a member is no sweep. */

/* Returns false after an error, or if the user has left. */
static bool follow_member(const FollowRequest *whole, const json_t *sweep, const json_t *member,
                          Error **err)
{
    bool goes_on = json_get_bool(whole->options, "follow");
    int64_t attempts = (int64_t)json_array_size(json_object_get(member, "attempts"));
    int64_t wanted = json_get_int(whole->options, "only_attempt");

    if (wanted > attempts || (attempts == 0 && (!goes_on || json_has(member, "ended_at"))))
        return true;

    g_autofree char *id = id_of(member);
    g_autofree char *values = format_values(member);
    g_autofree char *prefix = text_printable(values);
    g_autoptr(json_t) options = json_deep_copy(whole->options);
    FollowRequest request = *whole;

    request.job = id;
    request.options = options;
    request.prefix = prefix;
    request.sweep = sweep;

    g_autoptr(json_t) ended = follow(&request, err);

    tell_of_failure(ended, values);
    return ended && !(goes_on && json_is_null(ended));
}

/* One member after another, each line after the member's values. */
static json_t *follow_members(const FollowRequest *request, const json_t *sweep, Error **err)
{
    for (int64_t after = json_get_int(sweep, "id"); after > 0;) {
        g_autoptr(json_t) page = client_get_page(json_get_int(sweep, "id"), after, err);

        if (!page)
            return NULL;
        json_for_item(member, json_object_get(page, "jobs"))
            if (!follow_member(request, sweep, member, err))
                return *err ? NULL : json_null();
        after = json_get_int(page, "next");
    }

    g_autofree char *id = id_of(sweep);
    g_autoptr(json_t) options =
        json_pack("{s:b}", "follow", json_get_bool(request->options, "follow"));
    FollowRequest rest = *request;

    rest.job = id;
    rest.options = options;
    return follow(&rest, err);
}

json_t *follow(const FollowRequest *request, Error **err)
{
    g_auto(Follower) follower = {.request = request};

    if (request->mixes_members) {
        json_object_set_new(request->options, "members", json_true());
        json_object_set_new(request->options, "places", json_object());
        follower.members =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, member_follower_free);
    }
    for (int silent = 0; !*err && !follower.result;) {
        silent = read_stream(&follower, err) ? 0 : silent + 1;
        if (*err && (*err)->code == ERROR_BUSY) {
            await_room(&follower, err);
            silent = 0;
        }
        if (!*err && silent == MAX_SILENT_TRIES) {
            g_autofree char *log = connection_describe_log();

            fail(err, ERROR_SYSTEM, "the server keeps ending without answering");
            error_remedy(err, "see %s", log);
        }
        if (!*err && follower.server_stopped && !follower.result)
            await_server(&follower, err);
    }
    if (*err || !end_all_lines(&follower, err))
        return NULL;
    if (has_members_to_follow(&follower))
        return follow_members(request, follower.job, err);
    return g_steal_pointer(&follower.result);
}

/* NOLINTEND(misc-no-recursion) */

static void report_failure(json_t *job)
{
    /* The log is right above, but that of one rank among several is not easy to pick out. */
    if (json_get_int(job, "hosts") == 1) {
        json_object_del(job, "last_lines");
        if (json_get_bool(job, "remedy_is_log"))
            json_object_del(job, "remedy");
    }
    print_why(stderr, "chipq: ", job);
}

/* Its user would look for them in the directory that the job was submitted from. */
static void tell_of_results(const json_t *job)
{
    g_autofree char *copy = json_dup_bytes(json_object_get(job, "directory"));
    g_auto(GStrv) names = copy && json_get_bool(job, "remote_files") ? directory_names(copy) : NULL;

    if (names && *names)
        say("what the job wrote in its copy is in %s; `chipq cp %" PRId64 ":PATH .` gets a part",
            copy, json_get_int(job, "id"));
}

int follow_to_exit(FollowRequest request, bool as_json, Error **err)
{
    g_autoptr(json_t) options = json_pack("{s:b, s:b}", "logs", true, "follow", true);

    request.options = options;
    request.log = as_json ? stderr : stdout;

    g_autoptr(json_t) job = follow(&request, err);

    if (!job && (*err)->code != ERROR_NOT_FOUND && !(*err)->remedy)
        error_remedy(err, "the job is not affected; to end it: chipq stop %s", request.job);
    if (!job)
        return error_context(err, "lost sight of job %s", request.job);
    if (json_is_null(job))
        return EXIT_DETACHED;
    if (as_json)
        print_json(job);
    if (exit_code_of(job) != 0)
        report_failure(job);
    else if (isatty(STDERR_FILENO))
        tell_of_results(job);
    return exit_code_of(job);
}

static bool give_up(const json_t *job G_GNUC_UNUSED)
{
    return false;
}

json_t *follow_all(const json_t *jobs, int timer, Error **err)
{
    g_autoptr(json_t) ended = json_array();
    bool is_late = false;

    json_for_item(job, jobs) {
        g_autofree char *id = id_of(job);
        g_autoptr(json_t) options = json_pack("{s:b}", "follow", true);
        FollowRequest request = {id, options, .interrupt_fd = timer, .on_interrupt = give_up};
        json_t *result =
            is_late || json_has(job, "ended_at") ? json_incref(job) : follow(&request, err);

        if (!result) {
            if (*err && (*err)->code == ERROR_NOT_FOUND)
                error_context(err, "job %s was removed before its result was read", id);
            return NULL;
        }
        is_late |= json_is_null(result);
        json_array_append_new(ended, json_is_null(result) ? json_incref(job) : result);
    }
    return g_steal_pointer(&ended);
}
