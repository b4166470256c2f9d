#include "probe/probe.h"

#include <stdlib.h>
#include <unistd.h>

#include "probe/host.h"
#include "probe/program.h"
#include "proto/line.h"
#include "proto/probe.h"

void probe_print(const char *name, Check *check)
{
    AUTO_BUFFER line = {0};

    line_printf(&line, "check name=%s status=%s summary=%s evidence=%s cure=%s\n", name,
                check_status_name(check->status), check->summary.data, check->evidence.data,
                check->remedy.data);
    write_fully(STDOUT_FILENO, line.data, line.len);
    check_clear(check);
    *check = (Check){0};
}

void probe_command(char **argv, const char *path, long traits)
{
    Check check = {0};

    probe_program(&(Invocation){argv, path, NULL, traits & PROBE_IN_IMAGE}, &check);
    if (check.status == CHECK_OK && traits & PROBE_IS_SCRIPT) {
        check_conclude(&check, CHECK_UNCHECKED,
                       "what a --shell script runs is known only as it runs");
        buffer_printf(&check.remedy, "name one of its programs here, without --shell");
    } else if (check.status == CHECK_FAILED && traits & PROBE_IS_EARLY) {
        check.status = CHECK_UNCHECKED;
        buffer_printf(&check.summary, " now, but its --setup or an earlier job may see to that");
    }
    probe_print("program", &check);
}

void probe_places(bool in_image)
{
    Check check = {0};

    probe_home(getenv("HOME"), &check);
    probe_print("home", &check);
    probe_tmpdir(getenv("TMPDIR"), &check);
    probe_print("tmpdir", &check);
    probe_shm(in_image, &check);
    probe_print("shm", &check);
    if (probe_shm_leftovers(in_image, &check))
        probe_print("shm-leftovers", &check);
}

static void probe_device_needs(const char *tmp, long traits)
{
    Check check = {0};

    if (traits & PROBE_HAS_TPU) {
        probe_tpu_logs(tmp, &check);
        probe_print("tpu-logs", &check);
    }
    /* The machine's own is cleared away before a job starts. */
    if (traits & PROBE_HAS_TPU && traits & PROBE_IN_IMAGE) {
        probe_tpu_lock(tmp, &check);
        probe_print("tpu-lock", &check);
    }
    if (traits & PROBE_PINS_MEMORY) {
        probe_memlock(traits & PROBE_IN_IMAGE, &check);
        probe_print("memlock", &check);
    }
}

int probe_run(char **words)
{
    static const char end[] = "probed\n";
    long traits = strtol(words[0], NULL, 10);
    Check check = {0};

    /* An activation script may have left a line unfinished. */
    write_fully(STDOUT_FILENO, "\n", 1);
    if (words[2])
        probe_command(words + 2, getenv("PATH"), traits);
    probe_directory(traits & PROBE_IN_IMAGE, &check);
    probe_print("directory", &check);
    probe_places(traits & PROBE_IN_IMAGE);
    probe_device_needs(words[1], traits);
    write_fully(STDOUT_FILENO, end, sizeof end - 1);
    return EXIT_SUCCESS;
}
