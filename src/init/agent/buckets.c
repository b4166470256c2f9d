#include "init/agent/buckets.h"

#include <sys/stat.h>

#include "bucket/flush.h"
#include "init/agent/container.h"
#include "init/agent/scratch.h"
#include "proto/journal.h"

/* With all that it borrows. */
typedef struct {
    MountSite site;
    Strings env;
    char host[HOST_NAME_MAX + 1];
    Buffer point;
} NodeMounts;

static void node_mounts_clear(NodeMounts *mounts)
{
    strings_clear(&mounts->env);
    buffer_free(&mounts->point);
}

#define AUTO_NODE_MOUNTS __attribute__((cleanup(node_mounts_clear))) NodeMounts

static bool pause_until_stop(void *data, int ms)
{
    Agent *agent = data;

    agent_wait(agent, -1, ms);
    return !agent->is_stopping;
}

static bool pause_in_any_case(void *agent, int ms)
{
    agent_wait(agent, -1, ms);
    return true;
}

static void node_mounts_init(NodeMounts *mounts, Agent *agent, bool (*pause)(void *, int))
{
    mounts->env = agent_tool_environment(&agent->launch.buckets.env);
    gethostname(mounts->host, sizeof mounts->host - 1);
    mounts->site = (MountSite){.env = &mounts->env,
                               .facts = &agent->container,
                               .shield = agent->launch.node.is_signalled ? agent->init_path : NULL,
                               .host = mounts->host,
                               .pause = pause,
                               .data = agent};
}

/* It lasts until the next call. */
static Bucket bucket_at(NodeMounts *mounts, const LaunchBuckets *buckets, size_t index)
{
    char *home = buckets->homes.items[index];

    buffer_free(&mounts->point);
    buffer_printf(&mounts->point, "%s/" BUCKET_POINT, home);
    return (Bucket){buckets->urls.items[index], home, mounts->point.data,
                    .read_only = strings_contain(&buckets->read_only, home)};
}

/* The real home is made first, or the scratch directory would be removed with that of the check. */
static bool check(const MountSite *site, const Bucket *real, bool must_be_new, Outcome *failure)
{
    AUTO_BUFFER home = {0};
    AUTO_BUFFER point = {0};
    bool has_files = false;

    buffer_printf(&home, "%s.trial", real->home);
    buffer_printf(&point, "%s/" BUCKET_POINT, home.data);
    mkdir(real->home, 0700);
    if (mounter_check(site, &(Bucket){real->url, home.data, point.data, NULL, real->read_only},
                      &has_files, failure) != MOUNT_DONE)
        return false;
    if (must_be_new && has_files)
        outcome_explain(failure, "name another --job-dir, or to use that one, retry the job",
                        "it has files already, perhaps of another queue's job");
    return !must_be_new || !has_files;
}

static bool mount_one(Agent *agent, NodeMounts *mounts, size_t index)
{
    const LaunchBuckets *buckets = &agent->launch.buckets;
    Bucket bucket = bucket_at(mounts, buckets, index);
    AUTO_BUFFER activity = {0};
    Outcome cause = {0};

    buffer_printf(&activity, "mounting %s", bucket.url);
    journal_activity(INIT_FD_JOURNAL, activity.data);

    bool is_mounted = (agent->launch.rank > 0 ||
                       check(&mounts->site, &bucket, index == 0 && buckets->must_be_new, &cause)) &&
                      mounter_start(&mounts->site, &bucket, false, &cause) == MOUNT_DONE;

    journal_activity(INIT_FD_JOURNAL, NULL);
    if (!is_mounted)
        outcome_explain(&agent->failure, cause.remedy, "cannot mount %s on its host, %s: %s",
                        bucket.url, mounts->host, cause.detail);
    return is_mounted;
}

bool agent_buckets_mount(Agent *agent)
{
    const LaunchBuckets *buckets = &agent->launch.buckets;
    AUTO_NODE_MOUNTS mounts = {0};

    if (buckets->urls.count == 0)
        return true;
    if (!scratch_make(agent))
        return false;
    node_mounts_init(&mounts, agent, pause_until_stop);
    for (size_t i = 0; i < buckets->urls.count; i++)
        if (!mount_one(agent, &mounts, i))
            return false;
    return true;
}

void agent_buckets_flush(Agent *agent)
{
    const LaunchSpec *launch = &agent->launch;
    AUTO_NODE_MOUNTS mounts = {0};

    if (!agent->has_scratch || launch->buckets.urls.count == 0)
        return;

    Outcome outcome = scratch_own_outcome(agent);

    node_mounts_init(&mounts, agent, pause_in_any_case);
    for (size_t i = 0; i < launch->buckets.urls.count; i++) {
        Bucket bucket = bucket_at(&mounts, &launch->buckets, i);

        bucket_flush(&mounts.site, &bucket, INIT_FD_JOURNAL, &outcome);
    }
    if (outcome.cause == CAUSE_FLUSH)
        scratch_report_loss(agent, &outcome);
}
