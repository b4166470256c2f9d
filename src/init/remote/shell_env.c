#include "init/remote/shell_env.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rt/buffer.h"
#include "rt/clock.h"
#include "rt/subprocess.h"

/* As an entry of its own before them and after them, since start-up files write there too. */
#define MARK "chipq-environment"
#define SELF_VARIABLE "CHIPQ_INIT"

enum {
    TIMEOUT_MS = 15 * 1000,
    NAP_MS = 2,
};

int shell_env_print(void)
{
    printf("%c" MARK "%c", '\0', '\0');
    for (char **entry = environ; *entry; entry++)
        printf("%s%c", *entry, '\0');
    printf(MARK "%c", '\0');
    return fflush(stdout) != 0;
}

static bool adopt(const Buffer *output)
{
    static const char mark[] = "\0" MARK;
    const char *end = output->data + output->len;
    const char *first = memmem(output->data, output->len, mark, sizeof mark);
    const char *last = first ? memmem(first + 1, end - first - 1, mark, sizeof mark) : NULL;

    for (const char *entry = last ? first + sizeof mark : NULL; entry && entry < last;
         entry += strlen(entry) + 1) {
        AUTO_BUFFER name = {0};

        buffer_append(&name, entry, strcspn(entry, "="));
        if (entry[name.len] == '=')
            setenv(name.data, entry + name.len + 1, true);
    }
    return last != NULL;
}

/* A dash before its name makes any shell a login shell. csh takes -l only as its one option. */
static bool ask_shell(const char *shell, bool is_interactive)
{
    const char *slash = strrchr(shell, '/');
    AUTO_SUBPROCESS child = SUBPROCESS_NONE;
    AUTO_STRINGS argv = {0};
    AUTO_BUFFER output = {0};

    strings_printf(&argv, "-%s", slash ? slash + 1 : shell);
    if (is_interactive)
        strings_add(&argv, "-i");
    strings_add_all(&argv, (const char *[]){"-c", "exec \"$" SELF_VARIABLE "\" environment", NULL});
    if (!subprocess_start(&child, (Spawn){(const char **)argv.items, .program = shell}))
        return false;
    for (int64_t end_ms = now_ms() + TIMEOUT_MS; !subprocess_has_ended(&child, false);
         poll(NULL, 0, NAP_MS))
        if (now_ms() > end_ms)
            kill(-child.pid, SIGKILL);
    return buffer_read_file(&output, child.output, 0) && adopt(&output);
}

/* An interactive shell may never get to its command, as when .bashrc starts tmux or another shell.
 */
void shell_env_adopt(const char *self)
{
    AUTO_BUFFER shell = {0};

    buffer_printf(&shell, "%s", getenv("SHELL") ? getenv("SHELL") : "/bin/sh");
    setenv(SELF_VARIABLE, self, true);
    if (!ask_shell(shell.data, true))
        ask_shell(shell.data, false);
    unsetenv(SELF_VARIABLE);
}
