#include "engine/local/ranks.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/text.h"
#include "engine/local/fence.h"
#include "launch/launch.h"
#include "wire/proof.h"

#define LOOPBACK "127.0.0.1"

/* What the ranks of one attempt have in common. */
typedef struct {
    Run *run;
    const char *init_path;
    int gate_fd;
    int listen_fd;
    int port;
    Token secret;
    Token label; /* sets its cgroups apart from those of any other queue */
} Gathering;

/* Opened here and handed to rank 0, so that the port is never anyone else's in between. */
static int listen_on_loopback(int *port, Error **err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(LOOPBACK)};
    socklen_t size = sizeof address;
    AUTO_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
        fail_errno(err, "cannot listen on " LOOPBACK " for the ranks to meet");
        error_remedy(err, "check that the loopback interface is up");
        return -1;
    }
    *port = ntohs(address.sin_port);
    return g_steal_fd(&fd);
}

static bool build_fence(const Gathering *gathering, int rank, Fence *fence, Error **err)
{
    const Order *order = gathering->run->order;
    g_autofree char *name = g_strdup_printf(FENCE_NAME_PREFIX "%" PRId64 "-rank%d-%.8s",
                                            order->job_id, rank, gathering->label.hex);
    int64_t memory = resources_get(order->spec->resources, "memory") / AMOUNT_ONE;
    bool built = fence_build(fence, order->abilities, name, memory, err);

    for (char **dir = fence->cgroups; dir && *dir; dir++)
        record_cgroup(gathering->run->record_fd, *dir);
    return built || error_context(err, "cannot enforce --memory");
}

static int write_plan(const Gathering *gathering, int rank, const Fence *fence, Error **err)
{
    const Run *run = gathering->run;
    Grant grant = launch_grant(run->order, rank);
    AUTO_PLAN plan = {0};
    AUTO_BUFFER text = {0};

    launch_plan(run->order, rank, &plan);
    plan.oom_file = string_copy(fence->oom_file);
    plan.lead_address = string_copy(LOOPBACK);
    plan.lead_port = gathering->port;
    plan.secret = string_copy(gathering->secret.hex);

    g_autofree char *note = devices_prepare(&grant, &plan);

    if (note && rank == 0)
        record_note(run->record_fd, "%s", note);
    plan_encode(&plan, &text);
    return memory_file(text.data, text.len, err);
}

static bool spawn_rank(const Gathering *gathering, int rank, pid_t *pid, Error **err)
{
    const Run *run = gathering->run;
    g_auto(Fence) fence = {0};
    AUTO_FD plan_fd =
        build_fence(gathering, rank, &fence, err) ? write_plan(gathering, rank, &fence, err) : -1;

    if (plan_fd < 0)
        return false;

    g_auto(GStrv) argv = g_strdupv(fence.wrapper);
    const int fds[] = {
        [STDIN_FILENO] = plan_fd,
        [STDOUT_FILENO] = run->log_fds[rank],
        [STDERR_FILENO] = STDERR_FILENO,
        [INIT_FD_RECORD] = run->record_fd,
        [INIT_FD_GATE] = gathering->gate_fd,
        [INIT_FD_LISTEN] = rank == 0 ? gathering->listen_fd : -1,
    };

    strv_append(&argv, gathering->init_path);
    *pid = spawn(&(Spawn){.argv = (const char *const *)argv,
                          .fds = fds,
                          .fd_count = G_N_ELEMENTS(fds),
                          .cgroup = fence.home,
                          .hold_sigterm = true},
                 err);
    if (*pid < 0)
        return false;
    record_rank(run->record_fd, rank, process_identify(*pid));
    return fence_admit(&fence, *pid, err);
}

bool ranks_spawn(Run *run, int gate_fd, pid_t *inits, Error **err)
{
    int hosts = (int)run->order->spec->hosts;
    g_autofree char *init_path = program_find("chipq-init", err);
    int port = 0;

    if (!init_path)
        return false;

    AUTO_FD listen_fd = hosts > 1 ? listen_on_loopback(&port, err) : -1;
    Gathering gathering = {run,  init_path,      gate_fd,       listen_fd,
                           port, token_random(), token_random()};

    if (hosts > 1 && listen_fd < 0)
        return false;
    for (int rank = 0; rank < hosts; rank++)
        if (!spawn_rank(&gathering, rank, &inits[rank], err))
            return false;
    return true;
}
