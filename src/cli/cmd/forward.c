/* chipq forward: a port on this machine's loopback that leads to one in a job. */
#include "cli/cmd/forward.h"

#include <signal.h>
#include <stdlib.h>

#include "base/peer.h"
#include "base/spawn.h"
#include "base/units.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/way_in.h"
#include "cli/ssh/handshake.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "proto/port_relay.h"
#include "rt/backoff.h"

enum {
    /* A cluster may close the way in a little before the server hears of the job's end. */
    QUIET_FAILURES = 5
};

typedef struct {
    int64_t port;
    int64_t local_port; /* 0 for any */
    json_t *request;    /* for the exec route, and with the `job` for `server stdio` */
    char *job;          /* its id */
    int listen_fd;
    bool has_told_of_absence;
    bool has_told_of_stranger;
} Forwarding;

static void forwarding_clear(Forwarding *forwarding)
{
    json_decref(forwarding->request);
    g_free(forwarding->job);
    close_fd(&forwarding->listen_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Forwarding, forwarding_clear)

static bool parse_ports(const char *text, Forwarding *forwarding, Error **err)
{
    const char *colon = strchr(text, ':');
    g_autofree char *local = colon ? g_strndup(text, colon - text) : NULL;

    if (parse_integer(colon ? colon + 1 : text, 1, G_MAXUINT16, &forwarding->port, NULL) &&
        (!local || parse_integer(local, 0, G_MAXUINT16, &forwarding->local_port, NULL)))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not a port from 1 to 65535", text);
    return error_remedy(err, "write the job's port, as in 8888, or one of this machine before it, "
                             "as in 9000:8888");
}

static bool listen_on_loopback(Forwarding *forwarding, Error **err)
{
    Address address = {
        .v4 = {AF_INET, htons(forwarding->local_port), {htonl(INADDR_LOOPBACK)}, {0}}};
    int fd = forwarding->listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, sizeof address.v4) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) < 0) {
        fail_errno(err, "cannot listen on port %d of this machine", (int)forwarding->local_port);
        return error_remedy(err, "choose another, or give only the job's port to get a free one");
    }
    forwarding->local_port = ntohs(address.v4.sin_port);
    return true;
}

static int accept_own(void *data)
{
    static const char refusal[] =
        "HTTP/1.0 403 Forbidden\r\n\r\nchipq: this forwarded port is another user's\n";
    const Forwarding *forwarding = data;
    AUTO_FD client = accept4(forwarding->listen_fd, NULL, NULL, SOCK_CLOEXEC);

    if (client < 0 || peer_user(client) == geteuid())
        return g_steal_fd(&client);
    send(client, refusal, strlen(refusal), MSG_DONTWAIT);
    return -1;
}

static void tell_of_refusal(void *data, bool is_anothers)
{
    Forwarding *forwarding = data;
    bool *has_told =
        is_anothers ? &forwarding->has_told_of_stranger : &forwarding->has_told_of_absence;

    if (*has_told)
        return;
    *has_told = true;
    if (is_anothers)
        say("another user has port %d on the job's host, so nothing is passed on; see which port "
            "your server has taken: chipq logs %s",
            (int)forwarding->port, forwarding->job);
    else
        say("nothing in the job listens on port %d of localhost yet; the port stays forwarded",
            (int)forwarding->port);
}

GStrv forward_find_relay(const json_t *request, Error **err)
{
    g_autofree char *job = json_dup_bytes(json_object_get(request, "job"));
    g_autoptr(json_t) reply = way_in_ask(job ? job : "", json_deep_copy(request), err);

    return json_dup_bytes_list(json_object_get(reply, "argv"));
}

/* The session's ssh is then the way in itself. */
static bool start_relay(SshSession *session, const json_t *request, Error **err)
{
    g_auto(GStrv) argv = forward_find_relay(request, err);
    int ends[2];

    if (!argv || (session->errors = memory_file("", 0, err)) < 0)
        return false;
    /* No login script writes before it. */
    dprintf(session->errors, HANDSHAKE_MARK);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket");
    session->fd = ends[0];
    /* In a session of its own, since srun takes Ctrl-C for a question. */
    session->ssh =
        spawn(&(Spawn){(const char *const *)argv, .fds = (int[]){ends[1], ends[1], session->errors},
                       .fd_count = 3, .dies_with_caller = true},
              err);
    close(ends[1]);
    return session->ssh > 0;
}

/* Returns once the far end has been heard. */
static bool open_way_in(const Forwarding *forwarding, SshSession *session, Error **err)
{
    char byte;

    if (remote_is_set())
        json_decref(
            session_open(session, REMOTE_OP_FORWARD, json_incref(forwarding->request), NULL, err));
    else
        start_relay(session, forwarding->request, err);
    if (*err)
        return false;
    if (recv(session->fd, &byte, 1, MSG_PEEK) == 1)
        return true;
    session_finish(session);

    g_autofree char *complaint = session_complaint(session);

    fail(err, ERROR_SYSTEM, "cannot reach job %s: %s", forwarding->job,
         complaint ? complaint : "the way into it has closed");
    return error_remedy(err, "see `chipq why %s`", forwarding->job);
}

/* We would take the port from the job's server, and then connect to ourselves. */
static bool check_no_loop(const Forwarding *forwarding, const json_t *reply, Error **err)
{
    if (forwarding->local_port != forwarding->port || remote_is_set() ||
        json_get_bool(reply, "remote"))
        return true;
    fail(err, ERROR_INVALID, "the job is on this machine, and may need port %d itself",
         (int)forwarding->port);
    return error_remedy(err, "choose another, or give only the job's port to get a free one");
}

static void relay(Forwarding *forwarding, SshSession *session)
{
    port_relay_run(&(PortRelayEnd){session->fd, session->fd, forwarding->listen_fd, -1, accept_own,
                                   tell_of_refusal, forwarding});
    session_clear(session);
}

/* Returns false if it has ended instead. */
static bool await_running(const Forwarding *forwarding, Error **err)
{
    g_auto(WayInWait) wait = way_in_wait_new(forwarding->job, json_copy(forwarding->request));
    g_autoptr(json_t) ended = way_in_await(&wait, err);

    return json_is_null(ended);
}

/* The address outlasts a dropped connection and the job's attempts, and so does a browser's tab. */
static int relay_to_end(Forwarding *forwarding, SshSession *session, Error **err)
{
    signal(SIGPIPE, SIG_IGN);
    relay(forwarding, session);
    for (int failures = 0;;) {
        g_autoptr(Error) failure = NULL;

        g_usleep(backoff_ms((Backoff){.first_ms = 100, .max_ms = 5000}, failures + 1) *
                 G_TIME_SPAN_MILLISECOND);
        if (!await_running(forwarding, err))
            break;
        if (open_way_in(forwarding, session, &failure)) {
            say("the port leads to job %s again", forwarding->job);
            failures = 0;
            relay(forwarding, session);
        } else if (++failures == QUIET_FAILURES) {
            say("%s; chipq keeps trying", failure->message);
        }
        session_clear(session);
    }
    if (*err && (*err)->code != ERROR_NOT_FOUND)
        return EXIT_REFUSED;
    g_clear_pointer(err, error_free);
    say("job %s has ended", forwarding->job);
    return EXIT_SUCCESS;
}

static int forward(const Args *args, Error **err)
{
    g_auto(Forwarding) forwarding = {.listen_fd = -1};
    g_auto(SshSession) session = NO_SESSION;
    int64_t rank = 0;

    if (!args_integer(args, "--rank", 0, SPEC_MAX_HOSTS, &rank, err) ||
        !parse_ports(args->operands[1], &forwarding, err))
        return EXIT_REFUSED;
    forwarding.request =
        json_pack("{s:I, s:I}", "rank", (json_int_t)rank, "port", (json_int_t)forwarding.port);

    g_autoptr(json_t) reply =
        way_in_ask_when_running(args->operands[0], json_incref(forwarding.request), err);

    if (!reply || !check_no_loop(&forwarding, reply, err))
        return EXIT_REFUSED;
    forwarding.job = id_of(reply);
    json_object_set_new(forwarding.request, "job", json_string(forwarding.job));
    if (!open_way_in(&forwarding, &session, err) || !listen_on_loopback(&forwarding, err))
        return EXIT_REFUSED;
    printf("http://127.0.0.1:%d\n", (int)forwarding.local_port);
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        say("that leads to port %d of job %s, for you alone, until Ctrl-C", (int)forwarding.port,
            forwarding.job);
    return relay_to_end(&forwarding, &session, err);
}

const Command forward_command = {
    .name = "forward",
    .operands = "JOB [LOCAL_PORT:]PORT",
    .summary = "Reach a server in a job, such as Jupyter, through a port of this machine",
    .details = "It prints the address, and runs until Ctrl-C or the job's end. A job that has not "
               "started is waited for. Only your own processes can connect.",
    .examples = EXAMPLES({"Reach Jupyter, through any free port", "chipq forward lab 8888"},
                         {"Reach TensorBoard at port 7000", "chipq forward big 7000:6006"}),
    .job_states = "running",
    .min_operands = 2,
    .options = (const CliOption[]){{"--rank", 0, "N", "Reach that rank (default 0)"}, {0}},
    .run = forward,
};
