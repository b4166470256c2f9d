#include <unistd.h>

#include "cli/cmd/commands.h"
#include "cli/cmd/interactive.h"
#include "cli/cmd/way_in.h"
#include "cli/ssh/remote_exec.h"
#include "cli/ssh/ssh.h"

static int exec(const Args *args, Error **err)
{
    int64_t rank = 0;

    if (args_has(args, "--attach"))
        return interactive_attach(args->operands[0], err);
    if (!args->operands[1]) {
        fail(err, ERROR_INVALID, "exec needs %s", args->command->operands);
        return error_remedy(err, "for a shell, write chipq exec JOB -- bash");
    }
    if (!args_integer(args, "--rank", 0, SPEC_MAX_HOSTS, &rank, err))
        return EXIT_REFUSED;

    bool terminal = !args_has(args, "--no-tty") && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);

    if (remote_is_set())
        return remote_exec_run(args->words, args->command->name,
                               terminal ? REMOTE_EXEC_WITH_TERMINAL : REMOTE_EXEC_WITH_INPUT, err);

    json_t *body = json_pack(
        "{s:o, s:I, s:b, s:b}", "command", json_bytes_list((const char *const *)args->operands + 1),
        "rank", (json_int_t)rank, "terminal", terminal, "no_wait", args_has(args, "--no-wait"));
    g_autoptr(json_t) reply = (args_has(args, "--no-wait") ? way_in_ask : way_in_ask_when_running)(
        args->operands[0], body, err);
    g_auto(GStrv) argv = json_dup_bytes_list(json_object_get(reply, "argv"));

    if (argv && json_get_bool(reply, "remote"))
        return way_in_run(argv, err);
    if (argv && execvp(argv[0], argv) < 0)
        fail_errno(err, "cannot start %s", argv[0]);
    return EXIT_REFUSED;
}

const Command exec_command = {
    .name = "exec",
    .operands = "JOB [--] COMMAND...",
    .summary = "Run a command inside a running job, as its user and with its environment",
    .details = "A job that has not started is waited for.",
    .examples = EXAMPLES({"Open a shell in a job", "chipq exec big -- bash"}),
    .job_states = "running",
    .min_operands = 1,
    .options =
        (const CliOption[]){
            {"--rank", 0, "N", "Enter that rank (default 0)"},
            {"--no-tty", 0, NULL, "Give it no terminal, even if you have one"},
            {"--no-wait", 0, NULL, "Wait neither for the job to start, nor for its --setup"},
            {"--attach", 0, NULL, NULL}, /* the far end of `run -it` through ssh */
            {0},
        },
    .command_at = 2,
    .run = exec,
};
