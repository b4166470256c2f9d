#include "init/survey.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "facts/fact.h"
#include "init/gang/host.h"
#include "proto/line.h"
#include "rt/clock.h"
#include "rt/subprocess.h"

/* WSL puts it on the PATH of its own terminals only. */
#define WSL_NVIDIA_SMI "/usr/lib/wsl/lib/nvidia-smi"

typedef struct {
    char *text;
    Subprocess tool; /* whose output it will be, if its pid is not 0 */
} PendingFact;

typedef struct {
    PendingFact *items;
    size_t count;
} PendingFacts;

static bool is_local_only(const char *address)
{
    return strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0 ||
           strncmp(address, "169.254.", 8) == 0 || strncmp(address, "fe80:", 5) == 0;
}

/*
 * The one at which sshd was reached, by the user or by a jump host. Through a tunnel that is the
 * loopback, and then the first of the host's own will do: bridges for containers come later.
 */
static char *find_address(void)
{
    AUTO_STRINGS connection = strings_split(getenv("SSH_CONNECTION"), " ");
    AUTO_BUFFER list = {0};

    if (connection.count == 4)
        buffer_printf(&list, "%s\n", connection.items[2]);
    host_list_addresses(AF_INET, &list);
    host_list_addresses(AF_INET6, &list);

    AUTO_STRINGS addresses = strings_split(list.data, "\n");

    for (size_t i = 0; i < addresses.count; i++)
        if (*addresses.items[i] && !is_local_only(addresses.items[i]))
            return string_copy(addresses.items[i]);
    return string_copy("127.0.0.1");
}

static void start_nvidia_smi(Subprocess *tool, const char *arguments)
{
    AUTO_STRINGS words = strings_split(arguments, " ");
    AUTO_STRINGS argv = {0};

    strings_add(&argv, access(WSL_NVIDIA_SMI, X_OK) == 0 ? WSL_NVIDIA_SMI : "nvidia-smi");
    strings_extend(&argv, &words);
    if (!subprocess_start(tool, (Spawn){(const char *const *)argv.items, .dies_with_caller = true}))
        tool->pid = 0;
}

/* One that is stuck in the driver outlives SIGKILL, so it is not waited for. */
static int await_code(Subprocess *tool, int64_t deadline_ms)
{
    const sigset_t child = SIGSET(SIGCHLD);

    while (!subprocess_has_ended(tool, false)) {
        int left_ms = ms_until(deadline_ms);

        if (left_ms == 0) {
            kill(-tool->pid, SIGKILL);
            return FACT_CODE_LATE;
        }
        sigtimedwait(&child, NULL, &(struct timespec){left_ms / 1000, left_ms % 1000 * 1000000L});
    }
    return WIFEXITED(tool->status) ? WEXITSTATUS(tool->status) : 128 + WTERMSIG(tool->status);
}

static void add_answer(PendingFact *fact, int64_t deadline_ms, Buffer *out)
{
    if (fact->tool.pid > 0) {
        AUTO_BUFFER text = {0};
        int code = await_code(&fact->tool, deadline_ms);

        buffer_printf(&text, "%d\n", code);
        buffer_read_file(&text, fact->tool.output, 0);
        buffer_read_file(&text, fact->tool.errors, 0);
        line_printf(out, "fact text=%s failed=%d late=%d\n", text.data, code != 0,
                    code == FACT_CODE_LATE);
    } else {
        line_printf(out, "fact text=%s\n", fact->text);
    }
    free(fact->text);
    subprocess_close(&fact->tool);
}

/* The tools run side by side. */
static void take_question(PendingFacts *facts, const Line *line)
{
    FactKind kind = (FactKind)line_get_int(line, "kind", -1);
    const char *subject = line_get(line, "subject", "");
    PendingFact fact = {.tool = SUBPROCESS_NONE};

    if (kind == FACT_NVIDIA_SMI)
        start_nvidia_smi(&fact.tool, subject);
    else
        fact.text = kind == FACT_ADDRESS ? find_address() : fact_find(kind, subject);
    facts->items = array_resize(facts->items, facts->count, facts->count + 1, sizeof fact);
    facts->items[facts->count++] = fact;
}

static void answer_all(PendingFacts *facts, int64_t deadline_ms)
{
    AUTO_BUFFER out = {0};

    for (size_t i = 0; i < facts->count; i++)
        add_answer(&facts->items[i], deadline_ms, &out);
    write_fully(STDOUT_FILENO, out.data, out.len);
    free(facts->items);
    *facts = (PendingFacts){0};
}

int survey_serve(int64_t limit_ms)
{
    const sigset_t child = SIGSET(SIGCHLD);
    AUTO_BUFFER storage = {0};
    PendingFacts facts = {0};
    Line line;

    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, NULL);
    while (line_read(stdin, &storage, &line)) {
        if (line_is(&line, "ask"))
            take_question(&facts, &line);
        else
            answer_all(&facts, now_ms() + limit_ms);
    }
    answer_all(&facts, 0);
    return EXIT_SUCCESS;
}
