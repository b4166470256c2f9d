#include "init/env/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/env/environment.h"
#include "init/user/user.h"
#include "probe/locate.h"
#include "rt/clock.h"
#include "rt/subprocess.h"

enum {
    MAX_OUTPUT = 64 * 1024,
    REAP_ROUNDS = 100,
};

/* Returns 0, or why it cannot be run. */
static int locate(const char *name, char program[PATH_MAX])
{
    Location found;

    locate_program(NULL, getenv("PATH"), name, &found);
    snprintf(program, PATH_MAX, "%s", found.path);
    return found.error;
}

static const char *remedy_for_missing(const LaunchSpec *launch, const char *name)
{
    if (strpbrk(name, " ;|&\n") || !strcmp(name, "cd") || !strcmp(name, "export"))
        return "to run a shell command line, add --shell, or put sh -c before it";
    if (launch->container.user.name && !strcmp(name, "/bin/sh"))
        return "--shell, --setup and --conda-env need an image that has a shell";
    if (launch->container.user.name && strchr(name, '/'))
        return "check the path; your own files are there only with --working-dir or --mount";
    if (strchr(name, ':') && !launch->container.user.name)
        return "if that is an image, put --image before it";
    if (strchr(name, '/'))
        return "check the path; a relative one starts from where the job was submitted, or in a "
               "copy that has no ignored files";
    if (strchr(name, '='))
        return "to set a variable, use --env NAME=VALUE";
    if (access(name, F_OK) == 0)
        return "it is in the job's directory: put ./ before it, or its interpreter";
    if (launch->container.user.name)
        return "check the spelling, and that it is on the image's PATH or in its --conda-env";
    if (launch->devices.are_known)
        return "check the spelling, and that it is on the PATH of your login on that host, or in "
               "its --conda-env";
    if (strings_contain(&launch->node.kept, ""))
        return "check the spelling, and that it is on the PATH that the node's Ray was started "
               "with";
    return "check the spelling, and that it is on the PATH of the submitting shell";
}

static void explain_unrunnable(const LaunchSpec *launch, const char *name, int error,
                               Outcome *failure)
{
    const char *remedy = "name a program that runs from a shell";

    if (error == EACCES && launch->container.user.name)
        remedy = "make it executable with chmod +x; if its interpreter is closed, add --user image";
    else if (error == EACCES)
        remedy = "make it executable with chmod +x, or put its interpreter before it";
    else if (error == ENOENT)
        remedy = "its interpreter is missing: check the #! line, also for Windows line endings";
    else if (error == ENOEXEC && launch->container.user.name)
        remedy = "check that the image is one for this machine's architecture";
    else if (error == E2BIG)
        remedy = "shorten its arguments or environment, or pass them in a file";
    failure->code = CODE_CANNOT_RUN;
    outcome_explain(failure, remedy, "cannot run %s: %s", name, strerror(error));
}

bool command_enter(const LaunchSpec *launch, Outcome *failure)
{
    *failure = outcome_new(CAUSE_SETUP, launch->rank);
    user_assume(launch);

    bool entered = chdir(launch->directory) == 0;
    int error = errno;

    if (!entered &&
        user_can_reach(launch, "the working directory", launch->directory, X_OK, failure))
        outcome_explain(failure, "restore the directory and retry, or submit from another",
                        "cannot enter %s: %s", launch->directory, strerror(error));
    user_resume(launch);
    return entered;
}

bool command_find(const LaunchSpec *launch, const char *name, char program[PATH_MAX],
                  Outcome *failure)
{
    char resolved[PATH_MAX];

    if (!command_enter(launch, failure))
        return false;

    /* As root first, or a closed directory on the PATH would silently give another python. */
    bool root_has_it =
        launch->container.user.name && locate(name, program) == 0 && realpath(program, resolved);

    user_assume(launch);

    bool closed = root_has_it && !user_can_reach(launch, "the program", resolved, X_OK, failure);
    int error = closed ? EACCES : locate(name, program);

    user_resume(launch);
    if (closed) {
        failure->code = CODE_CANNOT_RUN;
    } else if (error == ENOENT) {
        failure->code = CODE_NOT_FOUND;
        outcome_explain(failure, remedy_for_missing(launch, name), "command not found: %s", name);
    } else if (error) {
        explain_unrunnable(launch, name, error, failure);
    }
    return error == 0;
}

/* The command inherits its limits from us. A second exchange gives us ours back. */
static void exchange_limits(const LaunchSpec *launch, rlim_t *values)
{
    for (size_t i = 0; i < launch->limit_count; i++) {
        struct rlimit limit;

        if (getrlimit(launch->limits[i].resource, &limit) < 0 || limit.rlim_cur == values[i])
            continue;

        rlim_t wanted = values[i];

        values[i] = limit.rlim_cur;
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        setrlimit(launch->limits[i].resource, &limit);
    }
}

static void keep_to_cpus(const char *list)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (const char *at = list; at && *at; at = strchr(at + 1, ','))
        CPU_SET(strtoul(at + (*at == ','), NULL, 10) % CPU_SETSIZE, &cpus);
    if (list)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

/* Returns 0 or an error number. */
static int spawn(pid_t *pid, const char *program, char **argv, const CommandFiles *files)
{
    const Buffer text = {(char *)files->hostfile,
                         .len = files->hostfile ? strlen(files->hostfile) : 0};
    AUTO_FD hostfile = files->hostfile ? buffer_to_file(&text) : SPAWN_CLOSED;
    AUTO_STRINGS env = files->variables ? environment_with(files->variables) : (Strings){0};
    int fds[SETUP_FD + 1];

    if (hostfile == -1)
        return EMFILE;
    for (int fd = 0; fd <= SETUP_FD; fd++)
        fds[fd] = fd <= STDERR_FILENO ? files->standard[fd] : SPAWN_CLOSED;
    fds[HOSTFILE_FD] = hostfile;
    fds[SETUP_FD] = files->set_up >= 0 ? files->set_up : SPAWN_CLOSED;
    *pid = spawn_process(
        &(Spawn){(const char *const *)argv, (const char *const *)env.items, .fds = fds,
                 .fd_count = files->hostfile || files->set_up >= 0 ? SETUP_FD + 1 : 3,
                 .program = program, .terminal = files->terminal});
    return *pid < 0 ? errno : 0;
}

/* A script without a #! line goes to the shell, as it would from a prompt. */
static Strings script_argv(const char *program, char **given)
{
    Strings argv = {0};

    strings_add(&argv, "sh");
    strings_add(&argv, program);
    strings_add_all(&argv, (const char *const *)given + 1);
    return argv;
}

void command_become(char **argv)
{
    char program[PATH_MAX];

    locate(argv[0], program);
    execv(program, argv);
    if (errno != ENOEXEC)
        return;

    AUTO_STRINGS script = script_argv(program, argv);

    execv("/bin/sh", script.items);
}

pid_t command_start(const LaunchSpec *launch, const char *program, char **argv,
                    const CommandFiles *files, Outcome *failure)
{
    rlim_t *limits = array_resize(NULL, 0, launch->limit_count + 1, sizeof *limits);
    pid_t pid = 0;

    for (size_t i = 0; i < launch->limit_count; i++)
        limits[i] = launch->limits[i].value < 0 ? RLIM_INFINITY : (rlim_t)launch->limits[i].value;
    umask(launch->umask);
    setpriority(PRIO_PROCESS, 0, launch->nice);
    keep_to_cpus(launch->cpus);
    exchange_limits(launch, limits);
    user_assume(launch);
    for (size_t i = 0; i < launch->new_directories.count; i++)
        mkdir(launch->new_directories.items[i], 0777);

    int error = files->standard[STDOUT_FILENO] < 0 ? EMFILE : spawn(&pid, program, argv, files);

    if (error == ENOEXEC) {
        AUTO_STRINGS script = script_argv(program, argv);

        error = spawn(&pid, "/bin/sh", script.items, files) ? ENOEXEC : 0;
    }
    user_resume(launch);
    exchange_limits(launch, limits);
    free(limits);
    *failure = outcome_new(CAUSE_SETUP, launch->rank);
    if (error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE)
        outcome_explain(failure, "the machine is short of processes, files or memory; retry later",
                        "cannot start a process: %s", strerror(error));
    else if (error)
        explain_unrunnable(launch, argv[0], error, failure);
    return error ? 0 : pid;
}

/* One that is stuck in a driver is left to be reaped with the job's own processes. */
static void end_captured(pid_t pid)
{
    kill(-pid, SIGKILL);
    for (int i = 0; i < REAP_ROUNDS && waitpid(pid, NULL, WNOHANG) == 0; i++)
        poll(NULL, 0, 1);
}

bool command_capture(const LaunchSpec *launch, char **argv, int64_t deadline_ms, Buffer *output)
{
    char program[PATH_MAX];
    Outcome ignored;
    int ends[2];

    if (!command_find(launch, argv[0], program, &ignored) || pipe2(ends, O_CLOEXEC) < 0)
        return false;

    pid_t pid = command_start(launch, program, argv,
                              &(CommandFiles){{-1, ends[1], ends[1]}, .set_up = -1}, &ignored);

    close(ends[1]);
    buffer_append(output, "", 0);
    while (output->len < MAX_OUTPUT &&
           poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, ms_until(deadline_ms)) > 0 &&
           buffer_read(output, ends[0]) > 0)
        continue;
    close(ends[0]);
    if (pid)
        end_captured(pid);
    return pid != 0;
}

static bool read_cgroup_file(const char *name, Buffer *text)
{
    AUTO_BUFFER listing = {0};
    AUTO_BUFFER path = {0};

    if (*name == '/')
        return buffer_read_path(text, name);

    const char *own =
        buffer_read_path(&listing, "/proc/self/cgroup") ? strstr(listing.data, "0::/") : NULL;

    if (!own)
        return false;
    own += strlen("0::");
    buffer_printf(&path, "/sys/fs/cgroup%.*s/%s", (int)strcspn(own, "\n"), own, name);
    return buffer_read_path(text, path.data);
}

static bool ran_out_of_memory(const LaunchSpec *launch)
{
    static const char counter[] = "\noom_kill ";
    AUTO_BUFFER text = {0};
    const char *found = launch->oom_file && read_cgroup_file(launch->oom_file, &text)
                            ? strstr(text.data, counter)
                            : NULL;

    return found && strtol(found + strlen(counter), NULL, 10) > 0;
}

Outcome command_outcome(const LaunchSpec *launch, int status)
{
    Outcome outcome = outcome_from_wait_status(launch->rank, status);

    /* The victim may have been a data loader, whose parent then failed in its own way. */
    outcome.out_of_memory = outcome.code != 0 && ran_out_of_memory(launch);
    return outcome;
}
