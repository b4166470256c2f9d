#include "init/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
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

    if (strpbrk(name, " ;|&\n"))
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

static void apply_limits(const Plan *plan)
{
    for (size_t i = 0; i < plan->limit_count; i++) {
        rlim_t wanted = plan->limits[i].value < 0 ? RLIM_INFINITY : (rlim_t)plan->limits[i].value;
        struct rlimit limit;

        if (getrlimit(plan->limits[i].resource, &limit) < 0)
            continue;
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        setrlimit(plan->limits[i].resource, &limit);
    }
}

/* A script without a #! line goes to the shell, as it would from a prompt. */
static void exec_as_script(const Plan *plan, const char *program)
{
    Strings argv = {0};

    strings_add(&argv, "sh");
    strings_add(&argv, program);
    for (size_t i = 1; i < plan->argv.count; i++)
        strings_add(&argv, plan->argv.items[i]);
    execv("/bin/sh", argv.items);
    strings_clear(&argv);
    errno = ENOEXEC;
}

/* Runs in the child, and returns only on failure. */
static void become_command(const Plan *plan, const char *program, int output_fd)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    sigset_t none;

    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(output_fd, STDOUT_FILENO) < 0 ||
        dup2(output_fd, STDERR_FILENO) < 0)
        return;
    setsid();
    umask(plan->umask);
    apply_limits(plan);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(program, plan->argv.items);
    if (errno == ENOEXEC)
        exec_as_script(plan, program);
}

pid_t command_start(const Plan *plan, const char *program, int output_fd, Outcome *failure)
{
    int report[2];
    int error = 0;
    pid_t pid = output_fd < 0 || pipe2(report, O_CLOEXEC) < 0 ? -1 : fork();

    *failure = outcome_new(CAUSE_SETUP, plan->rank);
    if (pid < 0) {
        outcome_explain(failure, "the machine is short of processes, files or memory; retry later",
                        "cannot start a process: %s", strerror(errno));
        return -1;
    }
    if (pid == 0) {
        become_command(plan, program, output_fd);
        error = errno;
        write_fully(report[1], &error, sizeof error);
        _exit(CODE_CANNOT_RUN);
    }
    close(report[1]);
    if (read(report[0], &error, sizeof error) == sizeof error) {
        explain_unrunnable(plan->argv.items[0], error, failure);
        pid = -1;
    }
    close(report[0]);
    return pid;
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
