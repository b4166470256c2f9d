#include "engine/backends/ssh/slice_watch.h"

#include <glib-unix.h>

#include "engine/backends/ssh/slice.h"
#include "job/places.h"
#include "job/tpu_name.h"

struct SliceWatch {
    const Task *task;
    json_t *tpu; /* as the attempt began on it */
    void (*wake)(void *data);
    void *data;

    Subprocess child;
    int pidfd;
    guint source; /* waits for the child, or else for the time of the next question */
    Outcome loss;
};

SliceWatch *slice_watch_new(const Task *task, const json_t *handle, void (*wake)(void *data),
                            void *data)
{
    if (!json_has(handle, "tpu"))
        return NULL;

    SliceWatch *watch = g_new(SliceWatch, 1);

    *watch = (SliceWatch){
        task,       json_incref(json_object_get(handle, "tpu")), wake, data, SUBPROCESS_NONE,
        .pidfd = -1};
    return watch;
}

static void end_child(SliceWatch *watch)
{
    if (watch->child.pid > 0) {
        kill(watch->child.pid, SIGKILL);
        subprocess_has_ended(&watch->child, true);
    }
    subprocess_close(&watch->child);
    watch->child = SUBPROCESS_NONE;
    close_fd(&watch->pidfd);
}

void slice_watch_free(SliceWatch *watch)
{
    if (!watch)
        return;
    g_clear_handle_id(&watch->source, g_source_remove);
    end_child(watch);
    json_decref(watch->tpu);
    g_free(watch);
}

static bool has_changed(const SliceWatch *watch, const json_t *found, const char *member)
{
    return json_has(found, member) && json_has(watch->tpu, member) &&
           !json_equal(json_object_get(found, member), json_object_get(watch->tpu, member));
}

/* What follows "which"; or NULL. An API that does not answer says nothing against the slice. */
static const char *find_fate(const SliceWatch *watch, const json_t *found, const Error *error)
{
    if (!found)
        return error->code == ERROR_NOT_FOUND ? "was deleted" : NULL;
    if (has_changed(watch, found, "id"))
        return "was made anew";
    /* A repair, or a stop and a start, may have come and gone while nobody asked. */
    if (has_changed(watch, found, "digest"))
        return "was restarted on other hosts";
    return json_has(found, "workers") ? NULL : json_get_string(found, "reason");
}

static gboolean on_due(void *data)
{
    SliceWatch *watch = data;

    watch->source = 0;
    watch->wake(watch->data);
    return G_SOURCE_REMOVE;
}

static void pause_asking(SliceWatch *watch)
{
    end_child(watch);
    watch->source =
        g_timeout_add((guint)MIN(watch->task->pool.cloud.poll_ms, G_MAXINT), on_due, watch);
}

static gboolean on_answer(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    SliceWatch *watch = data;
    g_autoptr(Error) error = NULL;

    subprocess_has_ended(&watch->child, true);

    g_autoptr(json_t) found = cloud_ask_finish(&watch->child, &error);
    const char *fate = find_fate(watch, found, error);

    if (fate)
        watch->loss = tpu_loss(json_get_string(watch->tpu, "name"), fate);
    pause_asking(watch);
    watch->wake(watch->data);
    return G_SOURCE_REMOVE;
}

static void ask(SliceWatch *watch)
{
    g_autofree char *cache = g_build_filename(watch->task->state_dir, PLACE_CACHE, NULL);
    CloudQuery query = slice_query(watch->task, cache);

    /* The pool may name another by now. */
    query.name = json_get_string(watch->tpu, "name");
    query.project = json_get_string(watch->tpu, "project");
    query.zone = json_get_string(watch->tpu, "zone");
    if (cloud_ask_begin(&watch->child, CLOUD_ADMIT, &query, NULL) &&
        (watch->pidfd = pid_open(watch->child.pid)) >= 0)
        watch->source = g_unix_fd_add(watch->pidfd, G_IO_IN, on_answer, watch);
    else
        pause_asking(watch);
}

const Outcome *slice_watch_loss(SliceWatch *watch)
{
    if (watch && watch->loss.cause != CAUSE_NONE)
        return &watch->loss;
    if (watch && !watch->source)
        ask(watch);
    return NULL;
}
