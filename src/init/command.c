#include "init/command.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 0, or why the file cannot be run. */
static int check_program(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) < 0 ? errno : 0;
}

static int search_path(const char *name, char program[PATH_MAX])
{
    const char *path = getenv("PATH");
    int error = ENOENT;

    for (const char *dir = path ? path : "/usr/local/bin:/usr/bin:/bin";; dir++) {
        int len = (int)strcspn(dir, ":");

        snprintf(program, PATH_MAX, "%.*s%s%s", len, dir, len ? "/" : "", name);

        int found = check_program(program);

        if (found == 0)
            return 0;
        /* A directory on the PATH that is closed to us is no sign that the program exists. */
        if (found == EACCES && access(program, F_OK) == 0)
            error = EACCES;
        dir += len;
        if (!*dir)
            return error;
    }
}

static void explain_missing(const char *name, Outcome *failure)
{
    const char *remedy = "check the spelling, and that it is on the PATH of the submitting shell";

    if (strpbrk(name, " ;|&\n") || !strcmp(name, "cd") || !strcmp(name, "export"))
        remedy = "to run a shell command line, add --shell";
    else if (strchr(name, '/'))
        remedy = "check the path; a relative one starts from where the job was submitted";
    else if (strchr(name, '='))
        remedy = "to set a variable, use --env NAME=VALUE";
    else if (access(name, F_OK) == 0)
        remedy = "it is in the job's directory: put ./ before it, or its interpreter";
    failure->code = CODE_NOT_FOUND;
    outcome_explain(failure, remedy, "command not found: %s", name);
}

static void explain_unrunnable(const char *name, int error, Outcome *failure)
{
    const char *remedy = "name a program that runs from a shell";

    if (error == EACCES)
        remedy = "make it executable with chmod +x, or put its interpreter before it";
    else if (error == ENOENT)
        remedy = "its interpreter is missing: check the #! line, also for Windows line endings";
    else if (error == E2BIG)
        remedy = "shorten its arguments or environment, or pass them in a file";
    failure->code = CODE_CANNOT_RUN;
    outcome_explain(failure, remedy, "cannot run %s: %s", name, strerror(error));
}

bool command_find(const Plan *plan, char program[PATH_MAX], Outcome *failure)
{
    const char *name = plan->argv.items[0];

    *failure = outcome_new(CAUSE_SETUP, plan->rank);
    if (chdir(plan->directory) < 0) {
        outcome_explain(failure, "restore the directory and retry, or submit from another",
                        "cannot enter %s: %s", plan->directory, strerror(errno));
        return false;
    }
    snprintf(program, PATH_MAX, "%s", name);

    int error = strchr(name, '/') ? check_program(name) : search_path(name, program);

    if (error == ENOENT || error == ENOTDIR)
        explain_missing(name, failure);
    else if (error)
        explain_unrunnable(name, error, failure);
    return error == 0;
}

/* The command inherits its limits from us. A second exchange gives us ours back. */
static void exchange_limits(const Plan *plan, rlim_t *values)
{
    for (size_t i = 0; i < plan->limit_count; i++) {
        struct rlimit limit;

        if (getrlimit(plan->limits[i].resource, &limit) < 0 || limit.rlim_cur == values[i])
            continue;

        rlim_t wanted = values[i];

        values[i] = limit.rlim_cur;
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        setrlimit(plan->limits[i].resource, &limit);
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
static int spawn(pid_t *pid, const char *program, char **argv, int output_fd)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    memset(&signals, 0xff, sizeof signals); /* sigfillset() would leave out libc's own */
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int error = posix_spawn(pid, program, &files, &attributes, argv, environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* A script without a #! line goes to the shell, as it would from a prompt. */
static int spawn_as_script(pid_t *pid, const Plan *plan, const char *program, int output_fd)
{
    Strings argv = {0};

    strings_add(&argv, "sh");
    strings_add(&argv, program);
    for (size_t i = 1; i < plan->argv.count; i++)
        strings_add(&argv, plan->argv.items[i]);

    int error = spawn(pid, "/bin/sh", argv.items, output_fd);

    strings_clear(&argv);
    return error ? ENOEXEC : 0;
}

pid_t command_start(const Plan *plan, const char *program, int output_fd, Outcome *failure)
{
    rlim_t *limits = array_resize(NULL, 0, plan->limit_count + 1, sizeof *limits);
    pid_t pid = -1;

    for (size_t i = 0; i < plan->limit_count; i++)
        limits[i] = plan->limits[i].value < 0 ? RLIM_INFINITY : (rlim_t)plan->limits[i].value;
    umask(plan->umask);
    setpriority(PRIO_PROCESS, 0, plan->nice);
    keep_to_cpus(plan->cpus);
    exchange_limits(plan, limits);

    int error = output_fd < 0 ? EMFILE : spawn(&pid, program, plan->argv.items, output_fd);

    if (error == ENOEXEC)
        error = spawn_as_script(&pid, plan, program, output_fd);
    exchange_limits(plan, limits);
    free(limits);
    *failure = outcome_new(CAUSE_SETUP, plan->rank);
    if (error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE)
        outcome_explain(failure, "the machine is short of processes, files or memory; retry later",
                        "cannot start a process: %s", strerror(error));
    else if (error)
        explain_unrunnable(plan->argv.items[0], error, failure);
    return error ? -1 : pid;
}

static bool ran_out_of_memory(const Plan *plan)
{
    static const char counter[] = "\noom_kill ";
    AUTO_BUFFER text = {0};
    int fd = plan->oom_file ? open(plan->oom_file, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return false;

    const char *found = buffer_read_file(&text, fd, 0) ? strstr(text.data, counter) : NULL;

    close(fd);
    return found && strtol(found + strlen(counter), NULL, 10) > 0;
}

Outcome command_outcome(const Plan *plan, int status)
{
    Outcome outcome = outcome_from_wait_status(plan->rank, status);

    /* The victim may have been a data loader, whose parent then failed in its own way. */
    outcome.out_of_memory = outcome.code != 0 && ran_out_of_memory(plan);
    return outcome;
}
