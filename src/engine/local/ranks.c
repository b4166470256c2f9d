#include "engine/local/ranks.h"

#include <fcntl.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/text.h"
#include "engine/local/fence.h"
#include "launch/launch.h"

static bool build_fence(const Gathering *gathering, int rank, Fence *fence, Error **err)
{
    const Order *order = gathering->run->order;
    g_autofree char *name = gathering_name(gathering, rank);
    int64_t memory = resources_get(order->spec->resources, "memory") / AMOUNT_ONE;
    bool built = fence_build(fence, order->abilities, name, rank, memory, err);

    for (char **dir = fence->cgroups; dir && *dir; dir++)
        record_cgroup(gathering->run->record_fd, *dir);
    return built || error_context(err, "cannot enforce --memory");
}

LocalRank *ranks_new(int count)
{
    LocalRank *ranks = g_new(LocalRank, count);

    for (int rank = 0; rank < count; rank++)
        ranks[rank] = (LocalRank){.plan_fd = -1};
    return ranks;
}

void ranks_free(LocalRank *ranks, int count)
{
    for (int rank = 0; rank < count; rank++) {
        g_free(ranks[rank].oom_file);
        close_fd(&ranks[rank].plan_fd);
    }
    g_free(ranks);
}

/* Until the job's turn has come, its devices are another job's. */
static void make_plan(const Run *run, int rank, const LocalRank *own, bool has_devices, Plan *plan)
{
    Grant grant = launch_grant(run->order, rank);

    launch_plan(run->order, rank, plan);
    plan->oom_file = string_copy(own->oom_file);

    g_autofree char *note = has_devices ? devices_prepare(&grant, plan) : NULL;

    if (note && rank == 0)
        record_note(run->record_fd, "%s", note);
}

static GArray *equip(Gathering *gathering, int rank, LocalRank *own, const Fence *fence,
                     Error **err)
{
    bool is_guess = gathering->run->order->guesses_devices;
    AUTO_PLAN plan = {0};

    own->oom_file = g_strdup(fence->oom_file);
    make_plan(gathering->run, rank, own, !is_guess, &plan);

    g_autoptr(GArray) fds = gathering_equip(gathering, rank, &plan, err);

    if (fds && is_guess &&
        (own->plan_fd = fcntl(g_array_index(fds, int, STDIN_FILENO), F_DUPFD_CLOEXEC, 0)) < 0) {
        fail_errno(err, "cannot open the files of rank %d", rank);
        return NULL;
    }
    return g_steal_pointer(&fds);
}

static bool spawn_rank(Gathering *gathering, const char *init_path, int rank, LocalRank *own,
                       Error **err)
{
    g_auto(Fence) fence = {0};
    g_autoptr(GArray) fds =
        build_fence(gathering, rank, &fence, err) ? equip(gathering, rank, own, &fence, err) : NULL;

    if (!fds)
        return false;

    g_auto(GStrv) argv = g_strdupv(fence.wrapper);

    strv_append(&argv, init_path);
    own->init = spawn(&(Spawn){.argv = (const char *const *)argv,
                               .fds = &g_array_index(fds, int, 0),
                               .fd_count = (int)fds->len,
                               .cgroup = fence.home,
                               .hold_signals = true},
                      err);
    if (own->init < 0)
        return false;
    record_rank(gathering->run->record_fd, rank, process_identify(own->init));
    return fence_admit(&fence, own->init, err);
}

bool ranks_spawn(Gathering *gathering, LocalRank *ranks, Error **err)
{
    g_autofree char *init_path = program_find("chipq-init", err);

    for (int rank = 0; init_path && rank < gathering->run->record.hosts; rank++)
        if (!spawn_rank(gathering, init_path, rank, &ranks[rank], err))
            return false;
    return init_path != NULL;
}

static bool rewrite_plan(const Gathering *gathering, int rank, const LocalRank *own, Error **err)
{
    AUTO_PLAN plan = {0};
    AUTO_BUFFER text = {0};

    make_plan(gathering->run, rank, own, true, &plan);
    gathering_plan(gathering, rank, &plan);
    plan_encode(&plan, &text);
    return (pwrite(own->plan_fd, text.data, text.len, 0) == (ssize_t)text.len &&
            ftruncate(own->plan_fd, (off_t)text.len) == 0) ||
           fail_errno(err, "cannot tell rank %d its devices", rank);
}

bool ranks_replan(Gathering *gathering, const LocalRank *ranks, Error **err)
{
    for (int rank = 0; rank < gathering->run->record.hosts; rank++)
        if (!rewrite_plan(gathering, rank, &ranks[rank], err))
            return false;
    gathering->is_replanned = true;
    return true;
}
