#include "cli/client/deadline.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/ssh/ssh.h"
#include "rt/clock.h"

enum {
    SILENCE_MS = 10 * 1000,
    REMOTE_SILENCE_MS = 30 * 1000, /* each request takes a login */
};

#define MESSAGE "the time is up, and the server does not answer"
#define REMEDY "see `chipq server status`; running jobs are not affected"

static struct {
    int64_t at_ms; /* or 0 */
    int exit_code;
    char *json; /* for standard output; or NULL */
} deadline;

static void on_alarm(int number G_GNUC_UNUSED)
{
    static const char text[] = "chipq: " MESSAGE "\n  hint: " REMEDY "\n";

    if (deadline.json)
        (void)!write(STDOUT_FILENO, deadline.json, strlen(deadline.json));
    (void)!write(STDERR_FILENO, text, strlen(text));
    _exit(deadline.exit_code);
}

static void arm(int64_t silence_ms)
{
    int64_t ms = MAX(deadline.at_ms - now_ms(), 1) + silence_ms;

    if (deadline.at_ms)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {ms / 1000, ms % 1000 * 1000}},
                  NULL);
}

void deadline_set(int64_t after_ms, int exit_code, bool as_json)
{
    g_autoptr(Error) error = NULL;

    fail(&error, ERROR_BUSY, MESSAGE);
    error_remedy(&error, REMEDY);

    g_autoptr(json_t) reply = json_from_error(error);
    g_autofree char *text = json_format(reply);

    deadline.at_ms = now_ms() + after_ms;
    deadline.exit_code = exit_code;
    deadline.json = as_json ? g_strconcat(text, "\n", NULL) : NULL;
    signal(SIGALRM, on_alarm);
    deadline_note_answer();
}

void deadline_cancel(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    deadline.at_ms = 0;
    g_clear_pointer(&deadline.json, g_free);
}

void deadline_note_answer(void)
{
    if (deadline.at_ms)
        arm(remote_is_set() ? REMOTE_SILENCE_MS : SILENCE_MS);
}

void deadline_note_stopped_server(void)
{
    arm(0);
}
