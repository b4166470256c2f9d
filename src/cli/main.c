/* chipq: finds the command that was asked for, and reports what went wrong. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args/completion.h"
#include "cli/args/help.h"
#include "cli/args/job_args.h"
#include "cli/cmd/commands.h"
#include "cli/ssh/remote_exec.h"
#include "cli/ssh/ssh.h"
#include "cli/term/report.h"

static bool is_help(const char *word)
{
    return word && g_strv_contains(WORDS("help", "--help", "-h"), word);
}

/*
 * For words that could not be parsed. The --json of a job's own command does not count. What
 * follows an unknown option is taken for its value.
 */
static bool mentions_json(const Command *command, char **words)
{
    g_autoptr(GArray) infos = command_options(command);
    bool may_be_value = false;

    for (int operands = 0; *words && !g_str_equal(*words, "--"); words++) {
        const OptionInfo *info = options_find(infos, *words);

        if (g_str_equal(*words, "--json"))
            return true;
        if (!word_is_option(*words) && !may_be_value && ++operands == command->command_at)
            break;
        may_be_value =
            word_is_option(*words) && !strchr(*words, '=') && (!info || info->option.value_name);
    }
    return false;
}

static int run(char **words, bool *wants_json, Error **err)
{
    g_auto(Args) args = {0};
    bool about = is_help(words[0]);

    if (g_strcmp0(words[0], COMPLETION_REQUEST) == 0)
        return completion_answer(all_commands, words + 1);
    words += about;
    if (!words[0] ||
        (commands_have_group(all_commands, words[0]) && (about ? !words[1] : is_help(words[1])))) {
        help_print_overview(about || words[0] ? stdout : stderr, all_commands, words[0]);
        return about || words[0] ? EXIT_SUCCESS : EXIT_REFUSED;
    }
    if (g_strv_contains(WORDS("--version", "-V", "version"), words[0])) {
        puts("chipq " CHIPQ_VERSION);
        return EXIT_SUCCESS;
    }

    char **typed = words;
    const Command *command = commands_find(all_commands, &words, err);

    if (!command || (!about && !args_parse(&args, command, words, err))) {
        *wants_json = command && mentions_json(command, words);
        return EXIT_REFUSED;
    }
    if (about || args.wants_help) {
        help_print(command);
        return EXIT_SUCCESS;
    }
    args.words = typed;
    *wants_json = args_has(&args, "--json");
    if (args_has(&args, "--take-from"))
        remote_refuse_forwarding();
    if (command->needs_its_host && remote_is_set())
        return remote_exec_run(typed, command->name, REMOTE_EXEC_NO_INPUT, err);
    if (command->describes_job && !job_args_read(&args, err))
        return EXIT_REFUSED;
    return command->run(&args, err);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(Error) error = NULL;

    /* Or a socket would take the place of a standard file that is closed, and get our output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    /* If it came to us ignored, no child could be waited for. */
    signal(SIGCHLD, SIG_DFL);

    bool wants_json = false;
    int code = run(argv + 1, &wants_json, &error);

    if (error && wants_json)
        print_json_error(error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        fail_errno(&error, "cannot write to standard output");
    for (const Error *each = error; each; each = each->next)
        report_error(each);
    return error ? EXIT_REFUSED : code;
}
