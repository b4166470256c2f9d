#include "init/agent/pod.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/transfer.h"
#include "init/user/accounts.h"
#include "proto/agent.h"
#include "proto/log.h"
#include "proto/pod.h"
#include "rt/clock.h"
#include "rt/fdpass.h"

#define V1_OOM_FILE "/sys/fs/cgroup/memory/memory.oom_control"
#define DELIVERED POD_SPOOL "/delivered"

enum {
    EXIT_MARGIN_MS = 5000,
    /* The kubelet rotates a running container's log at 10 MiB, but looks only now and then. */
    MAX_DUMP = 32 * 1024 * 1024,
};

/*
 * Puts the namespace's domain after rank 0's name. Until that name exists, a search would go on to
 * servers outside the cluster, and can wait seconds for them.
 */
static void qualify_rank0(LaunchSpec *launch)
{
    AUTO_BUFFER settings = {0};
    AUTO_BUFFER name = {0};
    char *rest = buffer_read_path(&settings, "/etc/resolv.conf") ? settings.data : NULL;

    for (char *word; !name.len && (word = strsep(&rest, " \t\n"));)
        if (strstr(word, ".svc."))
            buffer_printf(&name, "%s.%s%s", launch->rank0_address, word,
                          word[strlen(word) - 1] == '.' ? "" : ".");
    if (name.len)
        string_replace(&launch->rank0_address, name.data);
}

bool pod_read_launch(LaunchSpec *launch)
{
    AUTO_BUFFER text = {0};
    const char *index = getenv("JOB_COMPLETION_INDEX");
    const char *address = getenv(POD_ADDRESS);
    const char *home = getenv("HOME");

    if (!index || !buffer_read_path(&text, POD_PAYLOAD "/" PAYLOAD_LAUNCH) ||
        !launch_decode(launch, &text))
        return false;
    launch->rank = (int)strtol(index, NULL, 10);
    string_replace(&launch->oom_file,
                   access(V1_OOM_FILE, F_OK) == 0 ? V1_OOM_FILE : "memory.events");
    if (launch->rank == 0)
        string_replace(&launch->rank0_address, address ? address : "127.0.0.1");
    else
        qualify_rank0(launch);
    /* A runtime gives this to a user that it does not know. */
    if (home && strcmp(home, "/") == 0)
        unsetenv("HOME");
    mkdir(POD_SPOOL, 0700);
    mkdir(CONTAINER_JOB_DIR, 0755);
    return launch->rank >= 0 && launch->rank < launch->hosts;
}

int pod_deliver(void)
{
    Outcome failure = {0};

    if (access(DELIVERED, F_OK) == 0 || access(POD_PAYLOAD "/" PAYLOAD_BUNDLE, F_OK) == 0)
        return EXIT_SUCCESS;
    umask(0);
    if (transfer_receive(stdin, CONTAINER_COPY, true, &failure)) {
        mkdir(POD_SPOOL, 0700);
        return mkdir(DELIVERED, 0700) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    fprintf(stderr, "%s\n", failure.detail);
    return feof(stdin) ? EXIT_FAILURE : POD_CODE_REFUSED;
}

static bool await_snapshot(Agent *agent)
{
    return access(POD_PAYLOAD "/" PAYLOAD_BUNDLE, F_OK) == 0
               ? agent_unpack(agent, POD_PAYLOAD "/" PAYLOAD_BUNDLE, CONTAINER_COPY)
               : agent_await_snapshot(agent, DELIVERED);
}

bool pod_prepare(Agent *agent)
{
    if (!agent_place_fd(socket_listen(spool_path(&agent->channel.spool, RANK_CONTROL)),
                        INIT_FD_CONTROL)) {
        outcome_explain(&agent->failure, "see whether the pool's pod_patch changes that volume",
                        "cannot make a socket in " POD_SPOOL);
        return false;
    }
    return accounts_resolve(&agent->launch, &agent->failure) &&
           (!agent->launch.pod.has_snapshot || await_snapshot(agent));
}

/* The pod holds its node until it ends, so a reader that makes no headway is not awaited. */
static bool await_collection(Agent *agent, int64_t timeout_ms)
{
    const Ack *ack = &agent->channel.ack;
    int64_t deadline_ms = now_ms() + timeout_ms;

    while (!agent->channel.is_done && now_ms() < deadline_ms) {
        int64_t fetched = ack->offsets[STREAM_LOG];

        agent_wait(agent, -1, ms_until(deadline_ms));
        if (ack->offsets[STREAM_LOG] != fetched)
            deadline_ms = now_ms() + timeout_ms;
    }
    return agent->channel.is_done;
}

/* An autoscaler removes an idle node, and its pods' logs with it. */
static void save_log(const LaunchSpec *launch, int64_t from)
{
    static char chunk[FRAME_MAX_DATA];
    AUTO_BUFFER path = {0};
    ssize_t len = 0;

    buffer_printf(&path, "%s%d.log", launch->pod.log_copy, launch->rank);

    int copy = open(path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    for (int64_t at = from;
         (len = log_read(STDOUT_FILENO, chunk, sizeof chunk, &at, INT64_MAX)) > 0;
         from = at += len) {
        if (at > from)
            dprintf(copy, LOG_GAP_LINE, at - from);
        if (write_fully(copy, chunk, len) < (size_t)len)
            break;
    }
    close(copy);
}

/* Its log from there on, or the end of that, and all of its journal. */
static void dump_frames(Spool spool, int64_t from, int pod_log)
{
    static char chunk[FRAME_MAX_DATA];
    int64_t earliest = lseek(STDOUT_FILENO, 0, SEEK_END) - MAX_DUMP;
    Frame frame = {0};

    spool.offsets[STREAM_LOG] = from < earliest ? earliest : from;
    dprintf(
        pod_log,
        "\nchipq has not fetched all of this log, so here is the rest for it, byte for byte:\n");
    for (int pass = 0; pass < 2; pass++) {
        /* The journal comes again at the end, which is what a rotation leaves. */
        spool.offsets[STREAM_JOURNAL] = 0;
        while (spool_read(&spool, INT64_MAX, chunk, sizeof chunk, &frame) > 0) {
            AUTO_BUFFER line = {0};

            frame_encode(&frame, &line);
            if (frame.kind != FRAME_END || pass == 1)
                write_fully(pod_log, line.data, line.len);
            if (frame.kind == FRAME_END)
                break;
        }
    }
}

static int exit_code(const Outcome *failure, int rank)
{
    if (failure->is_absence || failure->cause == CAUSE_PREEMPTION ||
        (failure->cause == CAUSE_LOST_HOST && failure->rank != rank))
        return POD_CODE_AGAIN;
    return failure->code > 0 && failure->code != POD_CODE_AGAIN ? failure->code : EXIT_FAILURE;
}

/*
 * The first pod to fail has its Job delete all that still run, and their logs with them. So of a
 * gang that has met, only rank 0 fails, and it gives the others time to end first.
 */
int pod_leave(Agent *agent, const Journal *own, int pod_log)
{
    const LaunchSpec *launch = &agent->launch;
    bool has_met = own->started > 0;
    bool fails = own->failed && !(has_met && launch->rank > 0);
    bool goes_last =
        fails && has_met && launch->hosts > 1 && own->failure.cause != CAUSE_PREEMPTION;

    if (own->failed && *own->failure.detail)
        dprintf(pod_log, "chipq: %s\n", own->failure.detail);
    if (!await_collection(agent, launch->pod.linger_ms +
                                     (goes_last ? launch->grace_ms + EXIT_MARGIN_MS : 0))) {
        int64_t fetched = agent->channel.ack.offsets[STREAM_LOG];

        if (launch->pod.log_copy)
            save_log(launch, fetched);
        dump_frames(agent->channel.spool, fetched, pod_log);
    }
    return fails ? exit_code(&own->failure, launch->rank) : EXIT_SUCCESS;
}

/* An image need have neither file. */
static bool copy_account_file(const char *source, const char *copy)
{
    AUTO_BUFFER text = {0};

    buffer_read_path(&text, source);
    return buffer_write_path(&text, copy, O_CREAT | O_TRUNC, 0644);
}

/* Each gets its parent's mode, as from the kubelet. The job's container reports any failure. */
static void make_folders(char *path)
{
    struct stat parent = {0};
    mode_t usual = umask(0);

    for (char *slash = path; slash;) {
        if ((slash = strchr(slash + 1, '/')))
            *slash = '\0';
        mkdir(path, (parent.st_mode & 07777) | S_IRWXU);
        stat(path, &parent);
        if (slash)
            *slash = '/';
    }
    umask(usual);
}

int pod_copy_accounts(char **folders)
{
    for (; *folders; folders++)
        make_folders(*folders);
    mkdir(CONTAINER_ROOT "/" POD_ACCOUNTS, 0755);
    if (copy_account_file("/etc/passwd", CONTAINER_ROOT "/" POD_ACCOUNTS "/passwd") &&
        copy_account_file("/etc/group", CONTAINER_ROOT "/" POD_ACCOUNTS "/group"))
        return EXIT_SUCCESS;
    perror("chipq-init: cannot copy the image's accounts");
    return EXIT_FAILURE;
}
