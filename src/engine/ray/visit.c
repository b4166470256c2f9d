#include "engine/ray/visit.h"

#include <glib-unix.h>
#include <string.h>

#include "engine/remote/nodes.h"
#include "engine/remote/remote.h"
#include "wire/proof.h"

/* The words of the entrance. Those for the init follow. */
enum {
    WORD_ADDRESS,
    WORD_TOKEN_FILE,
    WORD_PYTHON,
    WORD_ATTEMPT,
    WORD_RANK,
    WORD_COUNT,
};

enum {
    BEAT_MS = 4000,
    INPUT_SIZE = 1024 * 1024,
    /* Messages that the driver has not taken lie in the head's memory. */
    MAX_UNTAKEN = 32,
    MAX_TAILS = 3,
};

typedef struct {
    Api api;
    char *id;
    Tail *tail;
    int tails;
    int64_t events; /* of this tail */
    int64_t known;  /* of any */

    int64_t sent;
    int64_t taken;
    bool has_input;
    guint input_source;

    int code; /* NO_CODE until it has ended */
    Error **err;
} Visit;

void visit_record_entrance(const Attempt *attempt)
{
    const Api *api = &attempt->api;
    char *words[WORD_COUNT + 1] = {api->address, api->token_file ? api->token_file : "",
                                   (char *)attempt->driver.python, (char *)attempt->driver.id,
                                   ENTRANCE_RANK};

    nodes_record_entrance(attempt->run, attempt->directory, "chipq-worker-ray", words);
}

static void send_message(Visit *visit, const char *bytes, size_t len)
{
    g_autofree char *name = g_strdup_printf("%s-%" G_GINT64_FORMAT, visit->id, visit->sent++);

    if (!*visit->err && api_send_message(&visit->api, name, bytes, len, visit->err))
        api_expire_message(&visit->api, name, visit->err);
}

static gboolean on_input(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    static char message[1 + INPUT_SIZE] = "d";
    Visit *visit = data;
    ssize_t len = read(fd, message + 1, INPUT_SIZE);

    visit->has_input = len > 0;
    send_message(visit, len > 0 ? message : "e", 1 + MAX(len, 0));
    if (!visit->has_input || visit->sent - visit->taken >= MAX_UNTAKEN)
        g_clear_handle_id(&visit->input_source, g_source_remove);
    return G_SOURCE_CONTINUE;
}

static void await_input(Visit *visit)
{
    if (visit->has_input && !visit->input_source)
        visit->input_source = g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP, on_input, visit);
}

/* Without these, the driver hangs up on the command. */
static gboolean on_beat(void *visit)
{
    send_message(visit, "d", 1);
    return G_SOURCE_CONTINUE;
}

static bool on_event(const json_t *event, void *data)
{
    Visit *visit = data;
    AUTO_BUFFER output = event_data(event);

    if (++visit->events <= visit->known || visit->code != NO_CODE || *visit->err)
        return true;
    visit->known = visit->events;
    if (event_is(event, "output")) {
        write_fully(json_get_int(event, "descriptor") == 1 ? STDOUT_FILENO : STDERR_FILENO,
                    output.data, output.len);
    } else if (event_is(event, "taken")) {
        visit->taken = json_get_int(event, "count");
        await_input(visit);
    } else if (event_is(event, "exit")) {
        visit->code = (int)json_get_int(event, "code");
    } else if (event_is(event, "over")) {
        fail(visit->err, ERROR_CONFLICT, "the job has ended");
    }
    return true;
}

static void on_tail_end(TailEnd end G_GNUC_UNUSED, void *data)
{
    Visit *visit = data;

    visit->events = 0;
    if (visit->code != NO_CODE || *visit->err)
        return;
    if (visit->tails++ < MAX_TAILS) {
        tail_open(&visit->tail, &visit->api, visit->id, &(Listener){on_event, on_tail_end, visit},
                  visit->err);
        return;
    }
    fail(visit->err, ERROR_SYSTEM, "Ray has ended the way into the job");
    error_remedy(visit->err, "see `ray job logs %s`", visit->id);
}

/* With a second between a key and its echo, a terminal would be of no use. */
static json_t *make_kit(char **words, const char *id)
{
    char **own = words + WORD_COUNT;
    json_t *list = json_array();

    for (int i = 0; own[i]; i++) {
        bool is_terminal =
            i == 2 && g_str_equal(own[0], "enter") && g_str_has_prefix(own[i], "terminal");
        g_autofree char *word = is_terminal
                                    ? g_strconcat("files", own[i] + strlen("terminal"), NULL)
                                    : g_strdup(own[i]);

        if (is_terminal)
            g_printerr("chipq: Ray's API carries no terminal, so the command gets none\n");
        json_array_append_new(list, json_base64(word, strlen(word)));
    }
    return json_pack("{s:s, s:s, s:s, s:o}", "name", id, "attempt", words[WORD_ATTEMPT], "rank",
                     words[WORD_RANK], "words", list);
}

int visit_run(char **words, Error **err)
{
    if (g_strv_length(words) <= WORD_COUNT)
        return fail(err, ERROR_INVALID, "this program is started by chipq, from the same release");

    g_auto(Api) api = api_new(words[WORD_ADDRESS],
                              *words[WORD_TOKEN_FILE] ? words[WORD_TOKEN_FILE] : NULL, environ);
    g_autofree char *id = g_strdup_printf("%s-visit-%.8s", words[WORD_ATTEMPT], token_random().hex);
    g_autoptr(json_t) kit = make_kit(words, id);
    Visit visit = {api, id, .has_input = true, .code = NO_CODE, .err = err};

    if (!driver_submit(&(Driver){id, "chipq_visit", words[WORD_PYTHON], 1}, &api, kit, err))
        return 0;

    guint beat = g_timeout_add(BEAT_MS, on_beat, &visit);

    await_input(&visit);
    on_tail_end(TAIL_WHOLE, &visit);
    while (visit.code == NO_CODE && !*err)
        g_main_context_iteration(NULL, true);
    g_source_remove(beat);
    g_clear_handle_id(&visit.input_source, g_source_remove);
    tail_close(&visit.tail);
    return visit.code;
}
