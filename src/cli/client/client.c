#include "cli/client/client.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/peer.h"
#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/client/deadline.h"
#include "cli/ssh/ssh.h"
#include "cli/term/report.h"
#include "proto/version.h"
#include "rt/process.h"

enum {
    MAX_TRIES = 5,
    QUIET_S = 15,
};

/* A daemon that refuses a request may hang up before it has all of it, and has still answered. */
static bool send_fully(int fd, const char *bytes, size_t len)
{
    ssize_t more = 0;

    for (size_t sent = 0; sent < len && more >= 0; sent += more)
        more = send(fd, bytes + sent, len - sent, MSG_NOSIGNAL);
    return more >= 0;
}

/* Returns false if the other end is no process of this machine, or is not stopped. */
static bool tell_of_stopped_server(int fd)
{
    Process server;

    if (!process_read(peer_credentials(fd).pid, &server) || server.state != 'T')
        return false;
    say("waiting for the server, which has been stopped by a signal; to continue it: kill -CONT %d",
        server.id.pid);
    deadline_note_stopped_server();
    return true;
}

static void await_answer(int fd)
{
    for (int waited_s = 1; poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1000) == 0; waited_s++) {
        if (tell_of_stopped_server(fd))
            return;
        if (waited_s == QUIET_S) {
            say("waiting for the server's answer; running jobs are not affected");
            return;
        }
    }
}

static void send_request(int fd, const ApiCall *call)
{
    g_autofree char *body = call->body ? json_format(call->body) : g_strdup("");
    g_autofree char *text = g_strdup_printf(
        "%s %s%s HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
        call->method, call->any_version ? "" : CLI_VERSION, call->path, strlen(body), body);

    send_fully(fd, text, strlen(text));
}

void client_begin_upload(int fd, const char *path)
{
    g_autofree char *text =
        g_strdup_printf("PUT " CLI_VERSION "%s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                        "Content-Type: application/x-tar\r\nTransfer-Encoding: chunked\r\n\r\n",
                        path);

    tell_of_stopped_server(fd);
    send_fully(fd, text, strlen(text));
}

bool client_send_chunk(int fd, const char *bytes, size_t len)
{
    g_autofree char *size = g_strdup_printf("%zx\r\n", len);

    return send_fully(fd, size, strlen(size)) && send_fully(fd, bytes, len) &&
           send_fully(fd, "\r\n", 2);
}

static bool refuse_version(Error **err)
{
    g_autoptr(Home) home = remote_is_set() ? NULL : home_open(NULL);
    const char *restart =
        home && home->shared_dir ? "sudo systemctl restart chipq" : RESTART_COMMAND;

    fail(err, ERROR_VERSION_MISMATCH, "the server is another version of chipq than this command");
    if (remote_is_set())
        return error_remedy(
            err, "see that %s has this version, and restart its server; running jobs go on: %s",
            remote_name(), restart);
    return error_remedy(err, "restart the server; running jobs go on: %s", restart);
}

static bool read_status(int fd, GString *in, Error **err)
{
    const char *end = NULL;

    while (!end && text_read_more(fd, in))
        end = strstr(in->str, "\r\n\r\n");
    if (!end)
        return false;
    deadline_note_answer();

    int status = (int)g_ascii_strtoll(in->str + strcspn(in->str, " "), NULL, 10);

    g_string_erase(in, 0, (gssize)(end - in->str + strlen("\r\n\r\n")));
    if (status == 200)
        return true;

    g_autoptr(json_t) reply = json_read_rest(fd, in);
    const char *code = json_get_string(json_object_get(reply, "error"), "code");

    /* This version gives every error a code. */
    if (reply && (!code || error_code_from_name(code) == ERROR_VERSION_MISMATCH))
        return refuse_version(err);
    if (json_check_reply(reply, err))
        fail(err, ERROR_SYSTEM, "the server answered with HTTP status %d", status);
    return false;
}

bool client_open(int fd, const ApiCall *call, GString *in, Error **err)
{
    send_request(fd, call);
    await_answer(fd);
    return read_status(fd, in, err);
}

json_t *client_receive(int fd, Error **err)
{
    g_autoptr(GString) in = g_string_new(NULL);

    return read_status(fd, in, err) ? json_read_rest(fd, in) : NULL;
}

json_t *client_exchange(int fd, const ApiCall *call, Error **err)
{
    send_request(fd, call);
    if (!call->is_quiet)
        await_answer(fd);
    return client_receive(fd, err);
}

static void fail_unanswered(SshSession *connection, Error **err)
{
    g_autofree char *log = connection_describe_log();

    if (connection_was_dropped(connection)) {
        fail(err, ERROR_SYSTEM, "the connection to %s was lost before the answer came",
             remote_name());
        error_remedy(err, "`chipq ls` shows what was done");
    } else {
        fail(err, ERROR_SYSTEM, "the server ended without answering");
        error_remedy(err, "`chipq ls` shows what was done, and %s may say why", log);
    }
}

json_t *client_call(const ApiCall *call, Error **err)
{
    for (int tries = 1;; tries++) {
        g_auto(SshSession) connection = NO_SESSION;

        if (!connection_open(&connection, NULL, err)) {
            if (tries > 1 && !g_str_equal(call->method, "GET"))
                error_context(err, "the request got no answer, and may have been carried out");
            return NULL;
        }

        json_t *reply = client_exchange(connection.fd, call, err);

        if (!call->is_quiet)
            report_warnings(reply);
        if (!reply && !*err && (call->once || tries == MAX_TRIES))
            fail_unanswered(&connection, err);
        if (reply || *err)
            return reply;
    }
}

char *job_path(const char *job, const char *suffix)
{
    g_autofree char *escaped = g_uri_escape_string(job, NULL, false);

    return g_strconcat("/v1/jobs/", escaped, suffix, NULL);
}

json_t *client_get(Error **err, const char *format, ...)
{
    g_autofree char *path = FORMATTED(format);

    return client_call(&(ApiCall){.method = "GET", .path = path}, err);
}

json_t *client_post(const char *path, json_t *body, Error **err)
{
    g_autoptr(json_t) consumed = body;

    return client_call(&(ApiCall){.method = "POST", .path = path, .body = consumed}, err);
}

json_t *client_get_job(const char *job, Error **err)
{
    g_autofree char *path = job_path(job, "");

    return client_get(err, "%s", path);
}

json_t *client_get_page(int64_t sweep, int64_t after, Error **err)
{
    return sweep ? client_get(err, "/v1/jobs/%" PRId64 "/members?after=%" PRId64, sweep, after)
                 : client_get(err, "/v1/jobs?after=%" PRId64, after);
}

json_t *client_list_jobs(int64_t sweep, size_t most, Error **err)
{
    g_autoptr(json_t) jobs = json_array();
    int64_t after = sweep;

    do {
        g_autoptr(json_t) page = client_get_page(sweep, after, err);

        if (!page)
            return NULL;
        json_for_item(job, json_object_get(page, "jobs"))
            if (json_array_size(jobs) < most)
                json_array_append(jobs, job);
        after = json_get_int(page, "next");
    } while (after > 0 && json_array_size(jobs) < most);
    return g_steal_pointer(&jobs);
}

json_t *client_put_settings(json_t *changes, bool offers_origin, Error **err)
{
    g_autoptr(json_t) body = changes;
    /* Only Ray's API needs one, and says so then. */
    g_autoptr(Error) ignored = NULL;
    g_autoptr(Origin) origin = offers_origin ? connection_origin(NULL, &ignored) : NULL;

    if (origin)
        json_object_set_new(body, "origin", origin_to_json(origin));
    return client_call(&(ApiCall){.method = "PUT", .path = "/v1/server/settings", .body = body},
                       err);
}
