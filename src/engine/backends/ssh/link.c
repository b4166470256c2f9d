#include "engine/backends/ssh/link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/ssh.h"
#include "base/text.h"
#include "base/tool.h"
#include "job/places.h"
#include "rt/fdpass.h"

/* It is on the host's own disk, unlike many a home, and it outlasts a reboot, unlike /tmp. */
#define DEFAULT_SCRATCH "/var/tmp"

enum {
    DIGEST_LENGTH = 12,
    /* So that a worker has given up on a host before the rest of its gang does. */
    SILENCES_PER_LEASE = 2,
    MIN_SILENCE_MS = 1500,
    CONNECTS_PER_LEASE = 4,
    MIN_CONNECT_S = 3,
};

/* These win over the user's configuration. Its ControlPath stays, for hosts that want a password.
 */
static const char *const options[] = {
    "-Taxe",
    "none",
    "-oBatchMode=yes",
    "-oStrictHostKeyChecking=yes",
    "-oControlMaster=no",
    "-oClearAllForwardings=yes",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oLogLevel=ERROR",
    NULL,
};

static char *digest_of(const char *text)
{
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    digest[DIGEST_LENGTH] = '\0';
    return digest;
}

char *link_root(const Task *task)
{
    const char *scratch = task->pool.cluster.scratch_dir;
    g_autofree char *queue =
        g_strdup_printf("%s %u %s", g_get_host_name(), geteuid(), task->state_dir);
    g_autofree char *digest = digest_of(queue);
    g_autofree char *name = g_strconcat("chipq-", digest, NULL);

    return g_build_filename(scratch ? scratch : DEFAULT_SCRATCH, name, NULL);
}

/* An init that has been upgraded gets a link of its own. */
static char *socket_of(const Task *task, const Node *node, const char *root, const char *init)
{
    struct stat status = {0};

    stat(init, &status);

    g_autofree char *words = text_quote_all((const char **)node->ssh);
    g_autofree char *all = g_strdup_printf("%s %s %jd %jd", words, root, (intmax_t)status.st_size,
                                           (intmax_t)status.st_mtime);
    g_autofree char *digest = digest_of(all);

    return g_strdup_printf("%s/" PLACE_SOCKETS "/" LINK_PREFIX "%s", task->state_dir, digest);
}

static bool start_link(const Task *task, const Node *node, const char *const *first_words,
                       int listener, Error **err)
{
    /* The ssh of a ProxyJump has none of our options, and must not ask on a desktop either. */
    g_auto(GStrv) env =
        g_environ_setenv(g_strdupv(task_environment(task)), "SSH_ASKPASS_REQUIRE", "never", true);
    g_autofree char *ssh = tool_find(env, "ssh");
    g_autofree char *program = ssh ? program_find("chipq-init", err) : NULL;
    AUTO_STRINGS argv = {0};

    if (!ssh) {
        fail(err, ERROR_SYSTEM, "cannot reach %s: there is no ssh on the PATH", node->name);
        return error_remedy(err, "install OpenSSH's client");
    }
    if (!program)
        return false;
    strings_add_all(&argv, (const char *[]){program, "link", NULL});
    strings_add_all(&argv, first_words);
    strings_printf(&argv, "%" PRId64,
                   MAX(task->pool.lease_ms / SILENCES_PER_LEASE, MIN_SILENCE_MS));
    strings_printf(&argv, "%" PRId64, task->pool.cluster.keep_results_ms);
    strings_add(&argv, ssh);
    strings_add_all(&argv, options);
    strings_printf(&argv, "-oConnectTimeout=%" PRId64,
                   MAX(task->pool.lease_ms / CONNECTS_PER_LEASE / 1000, MIN_CONNECT_S));
    strings_add_all(&argv, (const char **)node->ssh);

    pid_t pid = spawn(&(Spawn){(const char **)argv.items, (const char **)env, "/",
                               (int[]){-1, -1, -1, listener}, .fd_count = 4},
                      err);

    return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

/* It listens before the link runs, so that callers need not wait for each other. */
static int connect_anew(const Task *task, const Node *node, const char *const *first_words,
                        Error **err)
{
    const char *socket = first_words[0];
    g_autofree char *directory = g_path_get_dirname(socket);
    AUTO_FD lock = open(directory, O_RDONLY | O_CLOEXEC);

    flock(lock, LOCK_EX);

    AUTO_FD fd = socket_connect(socket);

    if (fd >= 0)
        return g_steal_fd(&fd);
    unlink(socket);

    AUTO_FD listener = socket_listen(socket);

    if (listener < 0 || (fd = socket_connect(socket)) < 0)
        fail_errno(err, "cannot make the socket %s", socket);
    close_fd(&lock);
    return fd >= 0 && start_link(task, node, first_words, listener, err) ? g_steal_fd(&fd) : -1;
}

int link_connect(const Task *task, const Node *node, bool may_log_in, Error **err)
{
    g_autofree char *init = program_find(CHIPQ_STATIC_INIT, err);
    g_autofree char *root = link_root(task);
    g_autofree char *socket = init ? socket_of(task, node, root, init) : NULL;
    int fd = socket ? socket_connect(socket) : -1;

    if (socket && fd < 0 && may_log_in)
        fd = connect_anew(task, node, (const char *[]){socket, init, root, NULL}, err);
    else if (socket && fd < 0)
        fail(err, ERROR_NOT_FOUND, "there is no connection to %s", node->name);
    if (fd >= 0)
        fcntl(fd, F_SETFL, O_NONBLOCK);
    return fd;
}

static bool explain_refusal(const Node *node, const char *said, const char *line,
                            const char *command, Error **err)
{
    if (strstr(said, "IDENTIFICATION HAS CHANGED")) {
        fail(err, ERROR_UNAUTHENTICATED, "cannot log in to %s: its host key has changed",
             node->name);
        return error_remedy(err, "if you know why, `ssh %s true` says how to forget the old one",
                            command);
    }
    if (strstr(said, "Host key verification failed")) {
        fail(err, ERROR_UNAUTHENTICATED, "cannot log in to %s: its host key is not known",
             node->name);
        return error_remedy(
            err, "run `ssh %s true` once, and accept the key if it is the right one", command);
    }
    fail(err, ERROR_UNAUTHENTICATED, "cannot log in to %s: %s", node->name, line);
    return error_remedy(
        err,
        "chipq cannot type a password or a passphrase. Load your key with ssh-add, or "
        "install it with `ssh-copy-id %s`",
        command);
}

bool link_explain(const Node *node, LoginStage stage, const char *said, Error **err)
{
    g_autofree char *words = ssh_last_words(said, "the connection was closed");
    g_autofree char *line = text_printable(words);
    g_autofree char *command = text_quote_all((const char **)node->ssh);

    if (stage == LOGIN_CONNECTING && ssh_was_refused(said))
        return explain_refusal(node, said, line, command, err);
    if (stage == LOGIN_CHOOSING_INIT) {
        fail(err, ERROR_BUSY, "cannot start chipq on %s: %s", node->name, line);
        return error_remedy(err, "docs/install.md says how to get the init for an x86-64 or arm64 "
                                 "host; take any other out of the pool's hosts");
    }
    if (stage == LOGIN_ADMITTED) {
        fail(err, ERROR_BUSY, "cannot start chipq on %s: %s", node->name, line);
        return error_remedy(err, "if that is about a directory, set the pool's scratch_dir to one "
                                 "in which you can store and run programs");
    }
    fail(err, ERROR_BUSY, "cannot reach %s: %s", node->name, line);
    if (strstr(said, "Could not resolve hostname"))
        return error_remedy(
            err, "check its spelling in the pool's hosts, and see that `ssh %s true` works",
            command);
    return error_remedy(err, "chipq keeps trying; see that `ssh %s true` works", command);
}
