/* The text of /proc and of cgroups. */
#include <fcntl.h>

#include "facts/capacity.h"
#include "init/env/command.h"
#include "init/stall/counters.h"
#include "init/user/user.h"
#include "node/parsers.h"
#include "rt/process_traits.h"

static const char *rest;
static size_t rest_size;

static bool is_the_kernels(const char *path)
{
    return (g_str_has_prefix(path, "/proc/") || g_str_has_prefix(path, "/sys/")) &&
           !g_str_has_prefix(path, "/proc/self/fd/");
}

/* Nothing in this target creates a file. */
STAND_IN(open64);
int fake_open64(const char *path, int flags, ...)
{
    if (!is_the_kernels(path))
        return openat(AT_FDCWD, path, flags);

    g_autoptr(GString) part = fuzz_next_part(&rest, &rest_size);

    return part ? openat(AT_FDCWD, fuzz_file(part->str, part->len), flags) : -1;
}

/* These take the place of init/user/user.c and init/env/command.c. */
void user_assume(const LaunchSpec *launch G_GNUC_UNUSED)
{
}

void user_resume(const LaunchSpec *launch G_GNUC_UNUSED)
{
}

bool command_capture(const LaunchSpec *launch G_GNUC_UNUSED, char **argv G_GNUC_UNUSED,
                     int64_t deadline_ms G_GNUC_UNUSED, Buffer *output G_GNUC_UNUSED)
{
    return false;
}

void read_proc(const char *input, size_t size)
{
    char program[PROGRAM_NAME_SIZE];
    Process child;

    rest = input;
    rest_size = size;
    if (process_read(1, &child))
        counters_read(&(LaunchSpec){0}, &(ProcessList){.items = &child, .count = 1});
    process_program(1, program);
    process_pending(1);
    process_has_variable(1, "NAME", NULL);
    process_is_in_sigwait(1);
}

void read_cgroups(const char *input, size_t size)
{
    rest = input;
    rest_size = size;
    g_assert_cmpint(capacity_cpus(), >, 0);
    g_assert_cmpint(capacity_memory(), >, 0);
}
