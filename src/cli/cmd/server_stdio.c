/* The far end of CHIPQ_HOST, which ssh runs for each operation; see cli/ssh/handshake.h. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/spawn.h"
#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/cp.h"
#include "cli/cmd/forward.h"
#include "cli/ssh/handshake.h"
#include "cli/ssh/remote_exec.h"
#include "cli/ssh/ssh.h"
#include "job/mount.h"
#include "job/origin.h"
#include "rt/buffer.h"

typedef struct {
    json_t *request;
    json_t *handshake;
    SshSession daemon;
    GStrv sender; /* the command that we become */
} RemoteOp;

typedef struct {
    const char *name;
    bool (*prepare)(RemoteOp *op, Error **err); /* before the handshake; may be NULL */
    int (*run)(RemoteOp *op, Error **err);      /* after it; returns the exit code */
} RemoteOpKind;

static void op_clear(RemoteOp *op)
{
    json_decref(op->request);
    json_decref(op->handshake);
    session_clear(&op->daemon);
    g_strfreev(op->sender);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RemoteOp, op_clear)

static bool check_home(RemoteOp *op G_GNUC_UNUSED, Error **err)
{
    if (remote_is_set())
        return true;

    g_autoptr(Home) home = daemon_home(NULL, err);

    return home != NULL;
}

static bool describe_login(RemoteOp *op, Error **err)
{
    g_autoptr(Origin) origin = origin_capture(err);
    g_autoptr(Spec) spec = spec_new();

    if (!origin)
        return false;
    json_object_set_new(op->handshake, "origin", origin_to_json(origin));
    spec->container.mounts = json_dup_bytes_list(json_object_get(op->request, "mounts"));
    for (char **mount = spec->container.mounts; mount && *mount; mount++)
        if (!check_mount(*mount, err))
            return false;
    spec_anchor(spec, origin->directory);
    return mounts_check_sources(spec->container.mounts, err);
}

/* The login is described first, since starting a daemon changes the CPUs that we may run on. */
static bool connect_daemon(RemoteOp *op, Error **err)
{
    return (!json_get_bool(op->request, "origin") || describe_login(op, err)) &&
           connection_open(&op->daemon, NULL, err);
}

/* Returns false at the end of the input. What cannot be written is dropped. */
static bool pass(int from, int to)
{
    static char block[256 * 1024];
    ssize_t got = read(from, block, sizeof block);

    if (got > 0)
        write_fully(to, block, got);
    return got > 0;
}

/* A daemon that refuses a request stops reading it, and its answer must still get through. */
static int relay(RemoteOp *op, Error **err G_GNUC_UNUSED)
{
    struct pollfd fds[] = {{op->daemon.fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};

    signal(SIGPIPE, SIG_IGN);
    while (poll(fds, G_N_ELEMENTS(fds), -1) > 0)
        if ((fds[0].revents && !pass(op->daemon.fd, STDOUT_FILENO)) ||
            (fds[1].revents && !pass(STDIN_FILENO, op->daemon.fd)))
            break;
    return EXIT_SUCCESS;
}

static int await_daemon(RemoteOp *op G_GNUC_UNUSED, Error **err)
{
    return connection_await_daemon(STDIN_FILENO, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int keepalive(RemoteOp *op G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
        continue;
    return EXIT_SUCCESS;
}

static bool find_sender(RemoteOp *op, Error **err)
{
    const json_t *request = op->request;
    g_autofree char *path = json_dup_bytes(json_object_get(request, "path"));

    op->sender = cp_find_sender(json_get_int(request, "job"), json_get_int(request, "rank"),
                                path ? path : "", err);
    return op->sender != NULL;
}

static int become_sender(RemoteOp *op, Error **err)
{
    AUTO_FD nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0)
        execvp(op->sender[0], op->sender);
    return fail_errno(err, "cannot start %s", op->sender[0]);
}

static bool find_port_relay(RemoteOp *op, Error **err)
{
    op->sender = forward_find_relay(op->request, err);
    return op->sender != NULL;
}

static int become_port_relay(RemoteOp *op, Error **err)
{
    execvp(op->sender[0], op->sender);
    return fail_errno(err, "cannot start %s", op->sender[0]);
}

static const RemoteOpKind kinds[] = {
    {REMOTE_OP_SERVE, connect_daemon, relay},
    {REMOTE_OP_AWAIT, check_home, await_daemon},
    {REMOTE_OP_KEEPALIVE, NULL, keepalive},
    {REMOTE_OP_SEND, find_sender, become_sender},
    {REMOTE_OP_FORWARD, find_port_relay, become_port_relay},
};

/* Nothing follows the line until we have answered it. */
static json_t *read_request(void)
{
    g_autoptr(GString) line = g_string_new(NULL);

    while (!isatty(STDIN_FILENO) && !strchr(line->str, '\n') && text_read_more(STDIN_FILENO, line))
        continue;
    return json_parse(line->str, line->len, NULL);
}

static const RemoteOpKind *prepare(RemoteOp *op, Error **err)
{
    const char *name = json_get_string(op->request, REMOTE_OP_KEY);

    for (const RemoteOpKind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++)
        if (g_strcmp0(kind->name, name) == 0 && handshake_is_compatible(op->request))
            return !kind->prepare || kind->prepare(op, err) ? kind : NULL;
    fail(err, ERROR_INVALID, "chipq " CHIPQ_VERSION " cannot do what was asked of it");
    error_remedy(err, "install one release on both machines");
    return NULL;
}

/* What is said meanwhile goes into the handshake, where it cannot be taken for a login script's. */
static const RemoteOpKind *prepare_and_answer(RemoteOp *op)
{
    g_autoptr(Error) error = NULL;
    g_autoptr(GString) said = g_string_new(NULL);
    AUTO_FD errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    AUTO_FD notes = errors < 0 ? -1 : memory_file("", 0, NULL);
    bool is_diverted = notes >= 0 && dup2(notes, STDERR_FILENO) >= 0;
    const RemoteOpKind *kind = prepare(op, &error);

    if (is_diverted && dup2(errors, STDERR_FILENO) >= 0 && lseek(notes, 0, SEEK_SET) == 0)
        text_read_more(notes, said);
    json_object_set_new(op->handshake, "said", json_text(said->str));
    if (error)
        json_object_update_new(op->handshake, json_from_error(error));

    g_autofree char *line = json_format(op->handshake);

    dprintf(STDERR_FILENO, HANDSHAKE_MARK);
    dprintf(STDOUT_FILENO, HANDSHAKE_MARK "%s\n", line);
    return kind;
}

static int stdio(const Args *args, Error **err)
{
    /* Both machines may read the same start-up files, and this is the one that was meant. */
    g_unsetenv("CHIPQ_HOST");
    if (args->operands[0])
        return remote_exec_receive(args->operands[0], err);
    /* It is not for a job to inherit. */
    if (g_getenv(FORWARDED_VARIABLE))
        remote_refuse_forwarding();
    g_unsetenv(FORWARDED_VARIABLE);

    g_auto(RemoteOp) op = {read_request(), json_pack("{s:s}", "version", CHIPQ_VERSION),
                           .daemon = NO_SESSION};

    if (!op.request) {
        fail(err, ERROR_INVALID, "server stdio is for another chipq to talk to");
        return error_remedy(err, "set CHIPQ_HOST=ssh://HOST, and chipq runs this by itself");
    }

    const RemoteOpKind *kind = prepare_and_answer(&op);

    return kind ? kind->run(&op, err) : EXIT_REFUSED;
}

const Command server_stdio_command = {
    .name = "server stdio",
    .operands = "[REQUEST]",
    .summary = "Serve the chipq of another machine; CHIPQ_HOST=ssh://HOST runs this",
    .examples = EXAMPLES({"List the jobs of another machine, which runs this there",
                          "CHIPQ_HOST=ssh://gpubox chipq ls"}),
    .options = (const CliOption[]){{0}},
    .run = stdio,
};
