#include "device/machine.h"

#include <string.h>

#include "base/tree.h"
#include "proto/line.h"
#include "rt/backoff.h"

/* Each look at a driver that hangs holds up the survey, and may leave a process stuck in it. */
static const Backoff late_pause = {.first_ms = 30000, .max_ms = 600000};

typedef struct {
    FactKind kind;
    char *subject;
    char *text;
    bool is_stamped;
    bool has_failed;
    int times_late;      /* in a row */
    int survey;          /* in which it was last answered; 0 if it never was */
    int64_t answered_ms; /* when that one began */
    int pass;            /* that has last asked for it */
} KnownFact;

struct Machine {
    GHashTable *facts;
    GQueue wanted; /* of those, in the order in which they are asked */
    int survey;
    int pass;
    int64_t now_ms;
    char *stamp;
    bool is_guessing;
};

static void known_fact_free(void *data)
{
    KnownFact *fact = data;

    g_free(fact->subject);
    g_free(fact->text);
    g_free(fact);
}

Machine *machine_new(void)
{
    Machine *machine = g_new0(Machine, 1);

    machine->facts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, known_fact_free);
    return machine;
}

void machine_free(Machine *machine)
{
    g_hash_table_unref(machine->facts);
    g_queue_clear(&machine->wanted);
    g_free(machine->stamp);
    g_free(machine);
}

static bool is_current(const Machine *machine, const KnownFact *fact)
{
    int64_t age_ms = machine->now_ms - fact->answered_ms;

    if (fact->survey == 0 || fact->survey == machine->survey)
        return fact->survey != 0;
    if (fact->times_late > 0)
        return age_ms < backoff_with(late_pause, fact->times_late, 0);
    return fact->is_stamped && fact->text && !fact->has_failed;
}

char *machine_ask(Machine *machine, FactKind kind, const char *subject)
{
    if (!subject)
        subject = "";
    if (!machine)
        return fact_find(kind, subject);

    g_autofree char *key =
        g_strdup_printf("%d %s %s", kind, machine->stamp ? machine->stamp : "", subject);
    KnownFact *fact = g_hash_table_lookup(machine->facts, key);

    if (!fact) {
        fact = g_new(KnownFact, 1);
        *fact = (KnownFact){kind, g_strdup(subject), .is_stamped = machine->stamp != NULL};
        g_hash_table_insert(machine->facts, g_steal_pointer(&key), fact);
    }
    if (fact->pass != machine->pass && !is_current(machine, fact))
        g_queue_push_tail(&machine->wanted, fact);
    fact->pass = machine->pass;
    machine->is_guessing |= fact->survey == 0;
    return g_strdup(fact->text);
}

bool machine_is_guessing(const Machine *machine)
{
    return machine && machine->is_guessing;
}

void machine_set_stamp(Machine *machine, const char *stamp)
{
    if (!machine)
        return;
    g_free(machine->stamp);
    machine->stamp = stamp ? g_compute_checksum_for_string(G_CHECKSUM_MD5, stamp, -1) : NULL;
}

static void *find_root(void *unused G_GNUC_UNUSED)
{
    return fact_find(FACT_ROOT, "");
}

const char *system_root(void)
{
    static GOnce root = G_ONCE_INIT;

    return g_once(&root, find_root, NULL);
}

char *machine_path(Machine *machine, const char *format, ...)
{
    g_autofree char *path = FORMATTED(format);
    g_autofree char *root =
        machine ? machine_ask(machine, FACT_ROOT, NULL) : g_strdup(system_root());

    return g_build_filename(root ? root : "", path, NULL);
}

char *machine_read(Machine *machine, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    char *text = machine_ask(machine, FACT_FILE, path);

    return text ? g_strstrip(text) : NULL;
}

GStrv machine_names(Machine *machine, const char *dir)
{
    g_autofree char *list = machine_ask(machine, FACT_NAMES, dir);
    GStrv names = g_strsplit(list ? g_strchomp(list) : "", "\n", 0);

    names_sort(names);
    return names;
}

bool machine_has(Machine *machine, const char *path)
{
    g_autofree char *answer = machine_ask(machine, FACT_EXISTS, path);

    return answer != NULL;
}

void machine_begin_survey(Machine *machine, int64_t now_ms)
{
    machine->survey++;
    machine->now_ms = now_ms;
    g_queue_clear(&machine->wanted);
}

void machine_begin_pass(Machine *machine)
{
    machine->pass++;
    machine->is_guessing = false;
}

static gboolean is_unused(void *key G_GNUC_UNUSED, void *fact, void *machine)
{
    return ((KnownFact *)fact)->pass != ((Machine *)machine)->pass;
}

bool machine_end_pass(Machine *machine, Buffer *questions)
{
    if (machine->wanted.length == 0) {
        g_hash_table_foreach_remove(machine->facts, is_unused, machine);
        return false;
    }
    for (const GList *link = machine->wanted.head; link; link = link->next) {
        const KnownFact *fact = link->data;

        line_printf(questions, "ask kind=%d subject=%s\n", (int)fact->kind, fact->subject);
    }
    line_printf(questions, "answer\n");
    return true;
}

bool machine_take_answers(Machine *machine, Buffer *answers)
{
    size_t offset = 0;

    for (Line line; line_next(answers, &offset, &line);) {
        KnownFact *fact = line_is(&line, "fact") ? g_queue_pop_head(&machine->wanted) : NULL;

        if (!fact)
            continue;
        g_free(fact->text);
        fact->text = g_strdup(line_get(&line, "text", NULL));
        fact->has_failed = line_get_int(&line, "failed", 0);
        fact->times_late = line_get_int(&line, "late", 0) ? fact->times_late + 1 : 0;
        fact->survey = machine->survey;
        fact->answered_ms = machine->now_ms;
    }
    buffer_drop(answers, offset);
    return machine->wanted.length == 0;
}
