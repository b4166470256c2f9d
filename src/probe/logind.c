#include "probe/logind.h"

#include <stdlib.h>
#include <string.h>

#include "rt/subprocess.h"

/* The lines are like `b false`, `as 0` and `as 2 "root" "ada"`. */
bool logind_kills(const char *answer, const char *user)
{
    AUTO_STRINGS lines = strings_split(answer, "\n");
    AUTO_BUFFER quoted = {0};

    buffer_printf(&quoted, "\"%s\"", user);
    if (lines.count < 3 || strstr(lines.items[2], quoted.data) ||
        (!strchr(lines.items[2], '"') && strcmp(user, "root") == 0))
        return false;
    if (strchr(lines.items[1], '"'))
        return strstr(lines.items[1], quoted.data);
    return strcmp(lines.items[0], "b true") == 0;
}

/* Not its files, since the default differs between distributions. */
static bool ask_logind(Buffer *answer)
{
    static const char *const argv[] = {"busctl",
                                       "--timeout=5",
                                       "get-property",
                                       "org.freedesktop.login1",
                                       "/org/freedesktop/login1",
                                       "org.freedesktop.login1.Manager",
                                       "KillUserProcesses",
                                       "KillOnlyUsers",
                                       "KillExcludeUsers",
                                       NULL};
    AUTO_SUBPROCESS busctl = SUBPROCESS_NONE;

    return subprocess_start(&busctl, (Spawn){argv, .keep_session = true}) &&
           subprocess_has_ended(&busctl, true) && busctl.status == 0 &&
           buffer_read_file(answer, busctl.output, 0);
}

void probe_logind(Check *check)
{
    const char *user = getenv("USER");
    AUTO_BUFFER answer = {0};

    if (!getenv("XDG_SESSION_ID")) {
        check_conclude(check, CHECK_OK, "logind does not manage your login, so jobs outlast it");
    } else if (!user || !ask_logind(&answer)) {
        check_conclude(check, CHECK_UNCHECKED,
                       "logind does not say whether it kills jobs at logout");
        buffer_printf(&check->remedy, "look for KillUserProcesses in /etc/systemd/logind.conf");
    } else if (!logind_kills(answer.data, user)) {
        check_conclude(check, CHECK_OK, "logind lets jobs outlast your login");
    } else {
        check_conclude(check, CHECK_WARNING,
                       "logind would kill a job when the connection that started it ends");
        buffer_printf(&check->evidence, "KillUserProcesses or KillOnlyUsers covers %s", user);
        buffer_printf(&check->remedy,
                      "have an administrator add %s to KillExcludeUsers in "
                      "/etc/systemd/logind.conf, and restart systemd-logind",
                      user);
    }
}
