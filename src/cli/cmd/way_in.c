#include "cli/cmd/way_in.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/spawn.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/client/follow.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

/* kubectl ends the command's standard error with this, and a number. */
#define EPILOGUE "command terminated with exit code "

enum {
    MAX_SILENT_TRIES = 5
};

json_t *way_in_ask(const char *job, json_t *body, Error **err)
{
    g_autofree char *path = job_path(job, "/exec");

    return client_post(path, body, err);
}

/* Holds back what may be the epilogue until more comes. */
static void copy_errors(int fd)
{
    g_autoptr(GString) text = g_string_new(NULL);

    while (text_read_more(fd, text)) {
        size_t tail = text->len - MIN(text->len, strlen(EPILOGUE "255\n"));
        const char *found = memmem(text->str + tail, text->len - tail, EPILOGUE, strlen(EPILOGUE));
        size_t sure = found ? (size_t)(found - text->str) : text->len;

        fwrite(text->str, 1, sure, stderr);
        g_string_erase(text, 0, (gssize)sure);
    }
}

int way_in_run(char **argv, Error **err)
{
    int status = 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot make a pipe");

    pid_t pid = spawn_attached(argv, STDIN_FILENO, STDOUT_FILENO, ends[1], err);

    close(ends[1]);
    copy_errors(ends[0]);
    close(ends[0]);
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                           : EXIT_REFUSED;
}

WayInWait way_in_wait_new(const char *job, json_t *body)
{
    json_object_set_new(body, "wait", json_true());
    return (WayInWait){g_strdup(job), body, NO_SESSION, g_string_new(NULL)};
}

void way_in_wait_clear(WayInWait *wait)
{
    session_clear(&wait->connection);
    g_string_free(wait->unread, true);
    json_decref(wait->body);
    g_free(wait->job);
}

bool way_in_open(WayInWait *wait, Error **err)
{
    g_autofree char *path = job_path(wait->job, "/exec");
    ApiCall call = {.method = "POST", .path = path, .body = wait->body};

    for (int tries = 0; tries < MAX_SILENT_TRIES && !*err; tries++) {
        session_clear(&wait->connection);
        g_string_truncate(wait->unread, 0);
        if (connection_open(&wait->connection, &(ReconnectPolicy){true, -1}, err) &&
            client_open(wait->connection.fd, &call, wait->unread, err))
            return true;
    }
    if (*err)
        return false;
    fail(err, ERROR_SYSTEM, "the server keeps ending without answering");
    return error_remedy(err, "see `chipq server status`");
}

static bool leave_off(const json_t *job G_GNUC_UNUSED)
{
    return false;
}

/* Returns the job if it has ended, or else JSON's null once the stream has news or has closed. */
static json_t *follow_until_news(WayInWait *wait, Error **err)
{
    g_autoptr(json_t) options = json_pack("{s:b}", "follow", true);
    json_t *job = follow(&(FollowRequest){.job = wait->job,
                                          .options = options,
                                          .interrupt_fd = wait->connection.fd,
                                          .on_interrupt = leave_off},
                         err);

    if (!json_is_null(job) || text_read_more(wait->connection.fd, wait->unread))
        return job;
    session_clear(&wait->connection);
    job = client_get_job(wait->job, err);
    if (!job || json_has(job, "ended_at"))
        return job;
    json_decref(job);
    return json_null();
}

/* Returns whether it is `ready`. Starting a server again would undo what somebody has asked for. */
static bool take_event(WayInWait *wait, Error **err)
{
    size_t len = strcspn(wait->unread->str, "\n");
    g_autoptr(json_t) event = json_parse(wait->unread->str, len, err);
    const char *kind = json_get_string(event, "event");

    g_string_erase(wait->unread, 0, (gssize)len + 1);
    if (g_strcmp0(kind, "server_stopped") == 0) {
        session_clear(&wait->connection);
        say("the server was stopped; the wait goes on once any chipq command has started it");
        while (!connection_await_daemon(-1, err) && !*err)
            continue;
    }
    return g_strcmp0(kind, "ready") == 0;
}

json_t *way_in_await(WayInWait *wait, Error **err)
{
    while (!*err && (wait->connection.fd >= 0 || way_in_open(wait, err))) {
        if (strchr(wait->unread->str, '\n')) {
            if (take_event(wait, err))
                return json_null();
            continue;
        }

        json_t *job = follow_until_news(wait, err);

        if (!json_is_null(job))
            return job;
    }
    return NULL;
}

bool way_in_leave(WayInWait *wait, Error **err)
{
    /* After a dropped link, the server may hold the old stream open for long. */
    bool is_told = way_in_open(wait, err);

    session_clear(&wait->connection);
    return is_told;
}

json_t *way_in_ask_when_running(const char *job, json_t *body, Error **err)
{
    G_GNUC_UNUSED g_autoptr(json_t) consumed = body;
    json_t *reply = way_in_ask(job, json_incref(body), err);

    if (reply || (*err)->code != ERROR_CONFLICT)
        return reply;
    g_clear_pointer(err, error_free);

    /* A name may come to mean a newer job meanwhile. */
    g_autoptr(json_t) found = client_get_job(job, err);

    if (!found)
        return NULL;

    g_autofree char *id = id_of(found);
    g_autofree char *label = label_of(found);
    g_auto(WayInWait) wait = way_in_wait_new(id, json_copy(body));

    if (!json_has(found, "ended_at")) {
        say("waiting for %s to start", label);
        json_decref(way_in_await(&wait, err));
    }
    return *err ? NULL : way_in_ask(id, json_incref(body), err);
}
