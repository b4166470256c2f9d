#include "init/host_probe.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "container/runtime.h"
#include "probe/host.h"
#include "probe/locate.h"
#include "probe/logind.h"
#include "probe/probe.h"
#include "proto/launch_spec.h"
#include "proto/probe.h"
#include "rt/clock.h"

enum {
    MAX_PEERS = 32,
    REACH_LIMIT_MS = 5000,
    PORT_TRIES = 100,
};

/* Returns a socket that does not block, and is bound or is being connected; or -1. */
static int open_socket(const char *address, int port, bool listens)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    char service[16];

    snprintf(service, sizeof service, "%d", port);
    if (getaddrinfo(address, service, &hints, &found) != 0) {
        errno = EADDRNOTAVAIL;
        return -1;
    }

    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_open = fd >= 0 && (listens ? bind(fd, found->ai_addr, found->ai_addrlen) == 0 &&
                                             listen(fd, 2 * MAX_PEERS) == 0
                                       : connect(fd, found->ai_addr, found->ai_addrlen) == 0 ||
                                             errno == EINPROGRESS);
    int cause = errno;

    freeaddrinfo(found);
    if (!is_open)
        close_fd(&fd);
    errno = cause;
    return fd;
}

/* At a port that a gang might have, since a firewall may tell them apart. Nothing is accepted. */
static int listen_as_rank0(bool is_v6)
{
    for (int i = 0; i < PORT_TRIES; i++) {
        int port = LAUNCH_FIRST_GANG_PORT +
                   (getpid() + i) % (LAUNCH_LAST_GANG_PORT - LAUNCH_FIRST_GANG_PORT);
        int fd = open_socket(is_v6 ? "::" : "0.0.0.0", port, true);

        if (fd >= 0) {
            line_write(stdout, "listening port=%d\n", port);
            fflush(stdout);
            return fd;
        }
    }
    return -1;
}

static void check_runtime(const char *named, const char *path, Check *check)
{
    const char *const only[] = {named, NULL};
    Location found;

    for (const char *const *name = named ? only : runtime_usual_names(getenv("DOCKER_HOST")); *name;
         name++) {
        locate_program(NULL, path, *name, &found);
        if (!found.error) {
            check_conclude(check, CHECK_OK, "it has %s", found.path);
            return;
        }
    }
    check_conclude(check, CHECK_FAILED, "--image needs %s", named ? named : "docker or podman");
    buffer_printf(&check->evidence, "the PATH of your login is %s", path ? path : "not set");
    buffer_printf(&check->remedy,
                  "install it there, or give its path as the pool's container_runtime");
}

/* A job raises it as far as it may. */
static void check_memlock(Check *check)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    probe_memlock(false, check);
}

static void check_host(const Line *job)
{
    long traits = line_get_int(job, "traits", 0);
    char *argv[] = {(char *)line_get(job, "program", NULL), NULL};
    AUTO_STRINGS files = strings_split(line_get(job, "files", NULL), "\n");
    Check check = {0};

    probe_space("chipq's directory", line_get(job, "scratch", "/"), &check);
    probe_print("scratch", &check);
    probe_logind(&check);
    probe_print("logout", &check);
    if (traits & PROBE_IN_IMAGE) {
        check_runtime(line_get(job, "runtime", NULL), getenv("PATH"), &check);
        probe_print("runtime", &check);
        return;
    }
    if (argv[0])
        probe_command(argv, line_get(job, "path", getenv("PATH")), traits);
    probe_places(false);
    if (files.count > 0) {
        probe_permissions(files.items, &check);
        probe_print("permissions", &check);
    }
    if (traits & PROBE_PINS_MEMORY) {
        check_memlock(&check);
        probe_print("memlock", &check);
    }
}

/* Returns 0 or an errno. */
static int await_connection(int fd, int64_t deadline_ms)
{
    int error = ETIMEDOUT;

    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ms_until(deadline_ms)) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

static void reach_peers(void)
{
    AUTO_BUFFER storage = {0};
    int fds[MAX_PEERS];
    int errors[MAX_PEERS];
    int count = 0;

    for (Line line;
         count < MAX_PEERS && line_read(stdin, &storage, &line) && line_is(&line, "reach");
         count++) {
        fds[count] =
            open_socket(line_get(&line, "address", ""), (int)line_get_int(&line, "port", 0), false);
        errors[count] = errno;
    }

    int64_t deadline_ms = now_ms() + REACH_LIMIT_MS;

    for (int i = 0; i < count; i++) {
        int error = fds[i] < 0 ? errors[i] : await_connection(fds[i], deadline_ms);

        line_write(stdout, "reached error=%s\n", error ? strerror(error) : "");
        close_fd(&fds[i]);
    }
    fflush(stdout);
}

int host_probe_run(void)
{
    AUTO_BUFFER storage = {0};
    Line job;

    if (!line_read(stdin, &storage, &job))
        return EXIT_FAILURE;

    int listener = listen_as_rank0(strchr(line_get(&job, "address", ""), ':'));

    check_host(&job);
    line_write(stdout, "probed\n");
    fflush(stdout);
    reach_peers();
    while (getchar() != EOF)
        continue;
    close_fd(&listener);
    return EXIT_SUCCESS;
}
