#include "init/agent/container.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "container/builder.h"
#include "init/agent/relocate.h"
#include "init/env/environment.h"
#include "proto/agent.h"
#include "proto/journal.h"
#include "rt/complaint.h"
#include "rt/fdpass.h"
#include "rt/subprocess.h"

/* The submitter's XDG_RUNTIME_DIR is made by a login, which this node may not have seen. */
Strings agent_tool_environment(const Strings *given)
{
    AUTO_STRINGS all = environment_with(given);
    const size_t name = strlen("XDG_RUNTIME_DIR=");
    Strings usable = {0};

    for (size_t i = 0; i < all.count; i++)
        if (strncmp(all.items[i], "XDG_RUNTIME_DIR=", name) != 0 ||
            access(all.items[i] + name, W_OK) == 0)
            strings_add(&usable, all.items[i]);
    return usable;
}

/* The client is the runtime's own program. The command line is consumed. */
static bool client_start(Agent *agent, Subprocess *client, Strings given)
{
    AUTO_STRINGS env = agent_tool_environment(&agent->launch.options.runtime_env);
    AUTO_STRINGS argv = given;

    if (subprocess_start(client, (Spawn){(const char *const *)argv.items,
                                         (const char *const *)env.items, .keep_session = true}))
        return true;
    agent->lacks_runtime = errno == ENOENT;
    outcome_explain(&agent->failure,
                    "install it on the hosts, or give its path as the pool's container_runtime",
                    "cannot start %s on its host: %s", argv.items[0], strerror(errno));
    return false;
}

/* Returns whether the descriptor, which may be -1, became readable while it ran. */
static bool client_await(Agent *agent, Subprocess *client, int fd)
{
    for (bool is_told = false; !subprocess_has_ended(client, false);) {
        if (agent->is_stopping && !is_told)
            is_told = kill(client->pid, SIGTERM) == 0;
        if (agent_wait(agent, fd, INT_MAX))
            return true;
    }
    return false;
}

/* The complaint, which may be NULL, is consumed. Returns false. */
static bool blame_runtime(Agent *agent, const char *what, char *complaint)
{
    const char *cause = complaint ? complaint : "it gives no reason";

    outcome_explain(&agent->failure,
                    runtime_remedy(cause, "check the image's name, and that the pool's "
                                          "container_runtime works on the hosts; --dry-run shows "
                                          "its command line"),
                    "%s: %s", what, cause);
    free(complaint);
    return false;
}

/* Runs a command line, which is consumed, and appends what it prints. `what` begins the failure. */
static bool ask(Agent *agent, Strings argv, Buffer *output, const char *what)
{
    AUTO_SUBPROCESS client = SUBPROCESS_NONE;

    if (!client_start(agent, &client, argv))
        return false;
    client_await(agent, &client, -1);
    if (client.status != 0 || agent->is_stopping)
        return blame_runtime(agent, what, complaint_read(client.errors));
    return buffer_read_file(output, client.output, 0);
}

static bool detect_runtime(Agent *agent, Runtime *runtime)
{
    static const char what[] = "its host's container runtime does not work";
    AUTO_BUFFER info = {0};

    if (!ask(agent, runtime_argv(runtime, (const char *[]){RUNTIME_INFO_ARGUMENTS, NULL}), &info,
             what))
        return false;

    char *trouble = runtime_read(runtime, info.data);

    return !trouble || blame_runtime(agent, what, trouble);
}

/* One that is installed and does not work says more than one that is missing. */
static bool find_runtime(Agent *agent, Runtime *runtime)
{
    Outcome failure = agent->failure;

    outcome_explain(&failure, "install one of them there, or set the pool's container_runtime",
                    "--image needs docker or podman, and its host has neither on the PATH");
    for (const char *const *name = runtime_usual_names(getenv("DOCKER_HOST")); *name; name++) {
        strings_clear(&runtime->command);
        strings_add(&runtime->command, *name);
        agent->lacks_runtime = false;
        if (detect_runtime(agent, runtime))
            return true;
        if (!agent->lacks_runtime)
            failure = agent->failure;
    }
    agent->failure = failure;
    return false;
}

static bool inspect(Agent *agent, ContainerFacts *facts)
{
    static const char what[] = "cannot read its image";
    const char *const words[] = {"image", "inspect", agent->launch.options.image, NULL};
    AUTO_BUFFER json = {0};

    return ask(agent, runtime_argv(&facts->runtime, words), &json, what) &&
           (image_read(&facts->image, json.data) || blame_runtime(agent, what, NULL));
}

static bool pull(Agent *agent, const Runtime *runtime)
{
    const char *const words[] = {"pull", agent->launch.options.image, NULL};
    AUTO_BUFFER ignored = {0};

    journal_activity(INIT_FD_JOURNAL, "pulling its image");

    bool has_it = ask(agent, runtime_argv(runtime, words), &ignored, "cannot pull its image");

    journal_activity(INIT_FD_JOURNAL, NULL);
    return has_it;
}

/* The image may be on no machine but this node, so the worker has left this out. */
static bool apply_image(Agent *agent, const Image *image)
{
    LaunchSpec *launch = &agent->launch;
    Strings argv = {0};

    if (launch->options.takes_entrypoint)
        image_add_command(image, launch->argv.count > 0, &argv);
    strings_extend(&argv, &launch->argv);
    strings_clear(&launch->argv);
    launch->argv = argv;
    if (!image->sets_home && !launch_sets(launch, "HOME"))
        launch_unsetenv(launch, "HOME");
    if (argv.count == 0)
        outcome_explain(&agent->failure, NO_COMMAND_REMEDY, NO_COMMAND_DETAIL);
    return argv.count > 0;
}

/* After a failure of a runtime that is root: whether a file server may have kept it out. */
static bool is_kept_out(const Agent *agent)
{
    const Runtime *runtime = &agent->container.runtime;

    return !runtime->is_rootless && !runtime->is_apptainer && !agent->is_stopping &&
           strcasestr(agent->failure.detail, "permission denied");
}

/* After a failure of a runtime that the pool has not named. */
static bool switch_to_runc(Agent *agent)
{
    return agent->launch.options.finds_runtime && !agent->is_stopping &&
           strstr(agent->failure.detail, "cgroup") && runtime_use_runc(&agent->container.runtime);
}

/* With that further argument, which may be NULL. */
static bool read_accounts(Agent *agent, const char *argument, Buffer *accounts)
{
    ContainerBuilder builder = {&agent->container, &agent->launch, agent->init_path};

    return ask(
        agent,
        container_accounts_argv(&builder, (const char *[]){"--network=none", argument, NULL}),
        accounts, "cannot run its image");
}

static bool find_user(Agent *agent, ContainerFacts *facts)
{
    const char *wanted = agent->launch.options.user;
    AUTO_BUFFER accounts = {0};

    if (wanted && !read_accounts(agent, NULL, &accounts) &&
        !(switch_to_runc(agent) && read_accounts(agent, NULL, &accounts)) &&
        !(is_kept_out(agent) && relocate_init(agent) && read_accounts(agent, NULL, &accounts)))
        return false;
    /* Apptainer keeps the groups by itself. */
    container_user_choose(&facts->user, wanted, &facts->image,
                          facts->runtime.is_apptainer ? NULL : &facts->runtime);
    /* A static program cannot ask a directory service. */
    if (!wanted && facts->user.uid != 0 && !getpwuid(geteuid()) && getenv("USER"))
        string_replace(&facts->user.name, getenv("USER"));
    return !wanted || container_user_resolve(&facts->user, accounts.data, &agent->failure);
}

bool agent_container_is_wanted(const LaunchSpec *launch)
{
    return launch->options.image &&
           (launch->options.runtime.count > 0 || launch->options.finds_runtime);
}

static bool find_facts(Agent *agent, ContainerFacts *facts)
{
    const ContainerOptions *options = &agent->launch.options;

    strings_extend(&facts->runtime.command, &options->runtime);
    facts->runtime.is_apptainer = options->is_apptainer;
    if (options->is_apptainer) {
        facts->image.id = string_copy(options->image);
        return find_user(agent, facts);
    }
    return (options->finds_runtime ? find_runtime : detect_runtime)(agent, &facts->runtime) &&
           (inspect(agent, facts) ||
            (!agent->is_stopping && pull(agent, &facts->runtime) && inspect(agent, facts))) &&
           apply_image(agent, &facts->image) && find_user(agent, facts);
}

bool agent_container_prepare(Agent *agent)
{
    const char *directory = agent->launch.options.runtime_directory;

    if (!directory || chdir(directory) < 0)
        (void)!chdir("/");
    return find_facts(agent, &agent->container);
}

/* The client may be killed before the supervisor is through, or outlast it. */
static void attend(Agent *agent, Subprocess *client, int link, int control)
{
    int files[INIT_FD_COUNT] = {launch_to_file(&agent->launch)};

    for (int fd = STDOUT_FILENO; fd <= INIT_FD_LISTEN; fd++)
        files[fd] = fd;
    files[INIT_FD_CONTROL] = control;
    fdpass_send(link, 0, files, INIT_FD_COUNT);
    close(files[0]);
    close(INIT_FD_LISTEN);
    close(control);
    while (!agent_wait(agent, link, INT_MAX))
        continue;
    close(link);
    while (!subprocess_has_ended(client, false))
        agent_wait(agent, -1, INT_MAX);
}

static int listen_at(Agent *agent, const char *path)
{
    int fd = socket_listen(path);

    if (fd < 0)
        outcome_explain(&agent->failure, "that needs a file system that can hold sockets",
                        "cannot make the socket %s: %s", path, strerror(errno));
    return fd;
}

static bool try_container(Agent *agent, const Passthrough *devices, int control)
{
    LaunchSpec *launch = &agent->launch;
    AUTO_SUBPROCESS client = SUBPROCESS_NONE;
    AUTO_BUFFER socket = {0};

    if (agent->is_relocated)
        buffer_printf(&socket, "%s/" RANK_SOCKET, launch->node.scratch);
    else
        buffer_printf(&socket, "%s", spool_path(&agent->channel.spool, RANK_SOCKET));

    AUTO_FD listener = listen_at(agent, socket.data);
    ContainerBuilder builder = {&agent->container, launch, agent->init_path};
    bool is_started =
        listener >= 0 &&
        client_start(agent, &client, container_rank_argv(&builder, devices, NULL, socket.data)) &&
        (client_await(agent, &client, listener) ||
         blame_runtime(agent, "cannot start its container", complaint_read(client.errors)));

    if (is_started)
        attend(agent, &client, accept4(listener, NULL, NULL, SOCK_CLOEXEC), control);
    unlink(socket.data);
    return is_started;
}

/* The path may be NULL. One that the runtime can bind stays where it is. */
static bool relocate_if_closed(Agent *agent, char **path)
{
    AUTO_STRINGS bind = {0};
    AUTO_BUFFER ignored = {0};

    if (!*path)
        return true;
    container_add_bind(&bind, *path, CONTAINER_JOB_DIR, true);
    return read_accounts(agent, bind.items[0], &ignored) ||
           (is_kept_out(agent) && relocate_directory(agent, path));
}

/* They may be large, and the job may have no use for them, so they are not copied. */
static void drop_closed_followed(Agent *agent)
{
    Strings *followed = &agent->launch.options.followed;
    AUTO_STRINGS bind = {0};
    AUTO_BUFFER ignored = {0};

    if (followed->count == 0)
        return;
    container_add_bind(&bind, strchrnul(followed->items[0], '/'), CONTAINER_JOB_DIR, true);
    if (read_accounts(agent, bind.items[0], &ignored))
        return;
    strings_clear(followed);
    journal_note(
        INIT_FD_JOURNAL,
        "the runtime is kept out of the directories of the jobs that it follows, so it has "
        "no " CONTAINER_AFTER "; give those jobs a --job-dir whose parents anybody may enter");
}

bool agent_container_run(Agent *agent)
{
    LaunchSpec *launch = &agent->launch;
    const char *root = launch->devices.are_known ? getenv("CHIPQ_SYSROOT") : NULL;
    AUTO_PASSTHROUGH devices = {&agent->container.runtime, root ? root : "",
                                .home = getenv("HOME")};
    int control = listen_at(agent, spool_path(&agent->channel.spool, RANK_CONTROL));

    if (control < 0)
        return false;
    passthrough_find_on_node(&devices, launch);
    container_complete_launch(&agent->container, &devices, launch);
    if (try_container(agent, &devices, control) ||
        (switch_to_runc(agent) && try_container(agent, &devices, control)))
        return true;
    if (!is_kept_out(agent) || !(agent->is_relocated || relocate_init(agent)) ||
        !relocate_if_closed(agent, &launch->options.job_dir) ||
        !relocate_if_closed(agent, &launch->options.copy))
        return false;
    drop_closed_followed(agent);
    return try_container(agent, &devices, control);
}
