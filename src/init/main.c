/* chipq-init: a rank's supervisor, and the few things that must be done from inside its image. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "init/agent/agent.h"
#include "init/agent/pod.h"
#include "init/batch/tools.h"
#include "init/env/setup.h"
#include "init/exec_client.h"
#include "init/forward.h"
#include "init/host_probe.h"
#include "init/remote/link.h"
#include "init/remote/serve.h"
#include "init/remote/shell_env.h"
#include "init/remote/snapshots.h"
#include "init/remote/start.h"
#include "init/remote/tidy.h"
#include "init/results/send.h"
#include "init/shield.h"
#include "init/supervisor/supervisor.h"
#include "init/survey.h"
#include "init/transfer.h"
#include "init/user/accounts.h"
#include "init/user/chown_dirs.h"
#include "init/version_check.h"
#include "probe/probe.h"
#include "proto/journal.h"
#include "rt/fdpass.h"

/* By way of numbers above them all, so that placing one descriptor cannot overwrite another. */
static bool fetch_files(void)
{
    int link = socket_connect(CONTAINER_SOCKET);
    int lifted[INIT_FD_COUNT];
    FdPacket packet;

    if (link < 0 || !fdpass_receive(link, &packet) || packet.count != INIT_FD_COUNT ||
        fcntl(link, F_DUPFD_CLOEXEC, INIT_FD_COUNT) < 0)
        return false;
    close(link);
    for (int fd = 0; fd < INIT_FD_COUNT; fd++)
        lifted[fd] = fcntl(packet.fds[fd], F_DUPFD_CLOEXEC, INIT_FD_COUNT);
    fdpass_close(&packet);
    for (int fd = 0; fd < INIT_FD_COUNT; fd++)
        if (dup2(lifted[fd], fd) < 0 || close(lifted[fd]) < 0)
            return false;
    return true;
}

/* `chipq-init send`. A relative path is looked for in the job directory, then in its copy. */
static int send_path(const char *path, const char *job_dir, const char *copy)
{
    AUTO_STRINGS places = {0};
    Outcome failure = {0};

    strings_printf(&places, "%s/%s", job_dir, path);
    strings_printf(&places, "%s/%s", copy, path);
    outcome_explain(&failure, "", "the job has no '%s' in %s or in %s", path, job_dir, copy);
    for (size_t i = 0; *path != '/' && i < places.count; i++)
        if (access(places.items[i], F_OK) == 0)
            path = places.items[i];
    if (*path == '/' && transfer_send(path, stdout, &failure))
        return EXIT_SUCCESS;
    fprintf(stderr, "chipq: %s\n", failure.detail);
    return EXIT_FAILURE;
}

/* `chipq-init receive PATH [overwrite]`: the other end of `send`, on the user's machine. */
static int receive(const char *path, bool overwrites)
{
    Outcome failure = {.code = EXIT_FAILURE};

    if (transfer_receive(stdin, path, overwrites, &failure))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", failure.detail);
    return failure.code;
}

/* Those of proto/packet.h and proto/host.h. Returns false for any other verb. */
static bool run_for_ssh(const char *verb, int argc, char **argv, int *code)
{
    Spool spool = argc > 3 ? (Spool){argv[2], .rank = (int)strtol(argv[3], NULL, 10)} : (Spool){0};

    if (strcmp(verb, "link") == 0 && argc > 7)
        *code = link_run(argv + 2);
    else if (strcmp(verb, "host") == 0 && argc > 4)
        *code = serve_run(argv[0], argv + 2);
    else if (strcmp(verb, "environment") == 0)
        *code = shell_env_print();
    else if (strcmp(verb, "start") == 0 && argc > 4)
        *code = start_rank(argv[0], &spool, argv[4]);
    else if (strcmp(verb, "follow") == 0 && argc > 3)
        *code = follow_rank(&spool);
    else if (strcmp(verb, "take-snapshot") == 0 && argc > 3)
        *code = snapshot_take(argv[2], argv[3]);
    else if (strcmp(verb, "tidy") == 0 && argc > 3)
        *code = tidy_root(argv[2], strtoll(argv[3], NULL, 10));
    else
        return false;
    return true;
}

/* The clients of a supervisor's control socket. Returns false for any other verb. */
static bool run_as_client(const char *verb, int argc, char **argv, int *code)
{
    if (strcmp(verb, "enter") == 0 && argc > 4)
        *code = exec_client_run(argv[2], argv[3], argv + 4);
    else if (strcmp(verb, "terminal") == 0 && argc > 2)
        *code = exec_client_attach(argv[2], argv[3], argc > 4 ? argv[4] : getenv("TERM"));
    else if (strcmp(verb, "forward") == 0 && argc > 3)
        *code = forward_run(argv[2], (int)strtol(argv[3], NULL, 10));
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    const char *verb = argc > 1 ? argv[1] : "";
    int code;

    if (argc > 0 && (batch_tool_run(argv, &code) || run_for_ssh(verb, argc, argv, &code) ||
                     run_as_client(verb, argc, argv, &code)))
        return code;
    journal_insist(INIT_FD_JOURNAL);
    if (strcmp(verb, "accounts") == 0)
        return accounts_print();
    if (strcmp(verb, "set-up") == 0)
        return setup_finish();
    if (strcmp(verb, "probe") == 0 && argc > 3)
        return probe_run(argv + 2);
    if (strcmp(verb, "probe-host") == 0)
        return host_probe_run();
    if (strcmp(verb, "survey") == 0 && argc > 2)
        return survey_serve(strtol(argv[2], NULL, 10));
    if (strcmp(verb, "give-back") == 0 && argc > 5)
        return chown_recover(argv + 2);
    if (strcmp(verb, "copy-accounts") == 0)
        return pod_copy_accounts(argv + 2);
    if (strcmp(verb, "agent") == 0 && argc > 2)
        return agent_run(argc - 2, argv + 2);
    if (strcmp(verb, "node") == 0 && argc > 5)
        return version_refuse_node(argv[2], (int)strtol(argv[3], NULL, 10), argv[5]);
    if (strcmp(verb, "pod") == 0)
        return VERSION_REFUSE_POD;
    if (strcmp(verb, "shield") == 0 && argc > 2)
        return shield_run(argv + 2);
    if (strcmp(verb, "attach") == 0)
        return channel_attach();
    if (strcmp(verb, "deliver") == 0)
        return pod_deliver();
    if (strcmp(verb, "send") == 0 && argc > 2)
        return argc > 4 ? send_path(argv[2], argv[3], argv[4])
                        : send_path(argv[2], CONTAINER_JOB_DIR, CONTAINER_COPY);
    if (strcmp(verb, "send-results") == 0 && argc > 3)
        return results_send(&(Spool){argv[2], .rank = (int)strtol(argv[3], NULL, 10)}, stdin,
                            stdout);
    if (strcmp(verb, "take-results") == 0 && argc > 3)
        return results_take(&(Spool){argv[2], .rank = (int)strtol(argv[3], NULL, 10)}, stdin);
    if (strcmp(verb, "receive") == 0 && argc > 2)
        return receive(argv[2], argc > 3);
    if (strcmp(verb, "join") != 0 || fetch_files())
        return supervise(argv[0]);
    perror("chipq-init: cannot reach chipq through " CONTAINER_SOCKET);
    return EXIT_FAILURE;
}
