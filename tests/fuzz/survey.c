/* What a host answers to a survey, and what else is read there: its sockets, and logind's word. */
#include <fcntl.h>
#include <sys/socket.h>

#include "device/device.h"
#include "facts/device_claim.h"
#include "fuzz.h"
#include "probe/logind.h"

enum {
    MAX_PASSES = 20,
    /* The answers to nvidia-smi's four reports come first, and then one for each other kind. */
    REPORT_COUNT = 4,
    PART_COUNT = REPORT_COUNT + FACT_NVIDIA_SMI,
};

static const char *socket_list;

STAND_IN(connect);
int fake_connect(int fd G_GNUC_UNUSED, __CONST_SOCKADDR_ARG address G_GNUC_UNUSED,
                 socklen_t size G_GNUC_UNUSED)
{
    return 0;
}

/* Nothing in this target creates a file. */
STAND_IN(open64);
int fake_open64(const char *path, int flags, ...)
{
    bool is_list = socket_list && g_str_equal(path, "/proc/net/unix");

    return openat(AT_FDCWD, is_list ? fuzz_file(socket_list, strlen(socket_list)) : path, flags);
}

static guint part_for(const Line *question)
{
    static const char *const reports[] = {"-L", "topo", "-q -d"};
    int64_t kind = line_get_int(question, "kind", 0);
    guint part = 0;

    if (kind != FACT_NVIDIA_SMI)
        return REPORT_COUNT + (guint)kind;
    while (part < G_N_ELEMENTS(reports) &&
           !g_str_has_prefix(line_get(question, "subject", ""), reports[part]))
        part++;
    return part;
}

/* Returns whether there were any questions. */
static bool answer(Machine *machine, char **parts)
{
    AUTO_BUFFER questions = {0};
    AUTO_BUFFER answers = {0};
    size_t offset = 0;

    if (!machine_end_pass(machine, &questions))
        return false;
    for (Line line; line_next(&questions, &offset, &line) && line_is(&line, "ask");) {
        guint part = part_for(&line);

        if (part < g_strv_length(parts) && *parts[part])
            line_printf(&answers, "fact text=%s\n", parts[part]);
        else
            line_printf(&answers, "fact\n");
    }
    g_assert_true(machine_take_answers(machine, &answers));
    return true;
}

static void survey(const char *input, size_t size G_GNUC_UNUSED)
{
    g_auto(GStrv) parts = g_strsplit(input, "\f", PART_COUNT);
    g_autoptr(Machine) machine = machine_new();
    int passes = 0;

    machine_begin_survey(machine, 0);
    do {
        g_assert_cmpint(passes++, <, MAX_PASSES);
        machine_begin_pass(machine);

        g_autoptr(Inventory) found = devices_scan(&(Scan){"gpu", .machine = machine});

        json_decref(inventory_to_json(found));
    } while (answer(machine, parts));
}

static void read_sockets(const char *input, size_t size G_GNUC_UNUSED)
{
    socket_list = input;
    device_is_claimed("GPU-0", "queue", &(RivalClaim){0});
    socket_list = NULL;
}

static void read_logind(const char *input, size_t size G_GNUC_UNUSED)
{
    logind_kills(input, "ada");
}

void fuzz(const char *input, size_t size)
{
    static const Parser parsers[] = {{'s', survey}, {'u', read_sockets}, {'l', read_logind}, {0}};

    fuzz_choose(parsers, input, size);
}
