/* chipq forward: a port on this machine's loopback that leads to one in a job. */
#include "cli/cmd/forward.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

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

typedef struct {
    int64_t port;
    int64_t local_port; /* 0 for any */
    int listen_fd;
    bool has_told_of_refusal;
} Forwarding;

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

/* Returns the port, or -1. */
static int listen_on_loopback(Forwarding *forwarding, Error **err)
{
    Address address = {
        .v4 = {AF_INET, htons(forwarding->local_port), {htonl(INADDR_LOOPBACK)}, {0}}};
    int fd = forwarding->listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, sizeof address.v4) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) == 0)
        return ntohs(address.v4.sin_port);
    fail_errno(err, "cannot listen on port %d of this machine", (int)forwarding->local_port);
    error_remedy(err, "choose another, or give only the job's port to get a free one");
    return -1;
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

static void tell_of_refusal(void *data)
{
    Forwarding *forwarding = data;

    if (!forwarding->has_told_of_refusal)
        say("nothing in the job listens on port %d of localhost yet; the port stays forwarded",
            (int)forwarding->port);
    forwarding->has_told_of_refusal = true;
}

GStrv forward_find_relay(const json_t *request, Error **err)
{
    g_autofree char *job = json_dup_bytes(json_object_get(request, "job"));
    g_autoptr(json_t) reply = way_in_ask(job ? job : "", json_deep_copy(request), err);

    return json_dup_bytes_list(json_object_get(reply, "argv"));
}

/* The session's ssh is then the way in itself. */
static bool start_relay(SshSession *session, const json_t *reply, Error **err)
{
    g_auto(GStrv) argv = json_dup_bytes_list(json_object_get(reply, "argv"));
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket");
    session->fd = ends[0];
    /* In a session of its own, since srun takes Ctrl-C for a question. */
    session->ssh =
        spawn(&(Spawn){(const char *const *)argv, .fds = (int[]){ends[1], ends[1], STDERR_FILENO},
                       .fd_count = 3, .dies_with_caller = true},
              err);
    close(ends[1]);
    return session->ssh > 0;
}

static bool open_way_in(SshSession *session, json_t *request, const json_t *reply, Error **err)
{
    if (!remote_is_set())
        return start_relay(session, reply, err);
    json_object_set_new(
        request, "job",
        json_sprintf("%" JSON_INTEGER_FORMAT, (json_int_t)json_get_int(reply, "id")));
    json_decref(session_open(session, REMOTE_OP_FORWARD, json_incref(request), NULL, err));
    return !*err;
}

/* We would take the port from the job's server, and then connect to ourselves. */
static bool check_no_loop(const Forwarding *forwarding, const json_t *reply, Error **err)
{
    if (forwarding->local_port != forwarding->port || remote_is_set() ||
        json_get_bool(reply, "remote"))
        return true;
    fail(err, ERROR_INVALID, "the job is on this machine, and needs port %d itself",
         (int)forwarding->port);
    return error_remedy(err, "choose another, or give only the job's port to get a free one");
}

static int relay(Forwarding *forwarding, SshSession *session, int64_t job_id, Error **err)
{
    signal(SIGPIPE, SIG_IGN);
    port_relay_run(&(PortRelayEnd){session->fd, session->fd, forwarding->listen_fd, -1, accept_own,
                                   tell_of_refusal, forwarding});
    if (session_finish(session)) {
        say("job %" PRId64 " is no longer running", job_id);
        return EXIT_SUCCESS;
    }
    fail(err, ERROR_SYSTEM, "the way into job %" PRId64 " has closed", job_id);
    return error_remedy(
        err, "if `chipq why %" PRId64 "` says that it still runs, forward the port again", job_id);
}

static int forward(const Args *args, Error **err)
{
    Forwarding forwarding = {.listen_fd = -1};
    g_auto(SshSession) session = NO_SESSION;
    int64_t rank = 0;

    if (!args_integer(args, "--rank", 0, SPEC_MAX_HOSTS, &rank, err) ||
        !parse_ports(args->operands[1], &forwarding, err))
        return EXIT_REFUSED;

    g_autoptr(json_t) request =
        json_pack("{s:I, s:I}", "rank", (json_int_t)rank, "port", (json_int_t)forwarding.port);
    g_autoptr(json_t) reply = way_in_ask_when_running(args->operands[0], json_incref(request), err);
    int local_port = reply && check_no_loop(&forwarding, reply, err) &&
                             open_way_in(&session, request, reply, err)
                         ? listen_on_loopback(&forwarding, err)
                         : -1;
    G_GNUC_UNUSED AUTO_FD listener = forwarding.listen_fd;

    if (local_port < 0)
        return EXIT_REFUSED;
    printf("http://127.0.0.1:%d\n", local_port);
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        say("that leads to port %d of job %" PRId64 ", for you alone, until Ctrl-C",
            (int)forwarding.port, json_get_int(reply, "id"));
    return relay(&forwarding, &session, json_get_int(reply, "id"), err);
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
