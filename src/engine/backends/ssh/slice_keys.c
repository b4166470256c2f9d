#include "engine/backends/ssh/slice_keys.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/tool.h"
#include "job/places.h"

#define IDENTITY "google_compute_engine"
#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

enum {
    KEYGEN_TIMEOUT_MS = 30 * 1000
};

char *slice_identity_path(char **env)
{
    const char *home = g_environ_getenv(env, "HOME");

    return g_build_filename(home && *home == '/' ? home : g_get_home_dir(), ".ssh", IDENTITY, NULL);
}

/* With no passphrase, and so with no prompt. */
static GString *run_keygen(char **env, const char *action, const char *path, Error **err)
{
    g_autofree char *program = tool_find(env, "ssh-keygen");
    const char *const argv[] = {program, action, "-q", "-N", "", "-P", "", "-f", path, NULL};

    if (program)
        return tool_run(&(Tool){argv, (const char *const *)env, .timeout_ms = KEYGEN_TIMEOUT_MS},
                        err);
    fail(err, ERROR_INVALID, "ssh-keygen is not on PATH");
    return NULL;
}

/* Unlike rename(), link() fails for a file that somebody has made meanwhile. */
static bool make_pair(const char *path, const char *public_path, char **env, Error **err)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *dir = g_strconcat(path, ".XXXXXX", NULL);

    if (g_mkdir_with_parents(parent, 0700) < 0 || !g_mkdtemp(dir))
        return fail_errno(err, "cannot write in %s", parent);

    g_autofree char *secret = g_build_filename(dir, "key", NULL);
    g_autofree char *public = g_strconcat(secret, ".pub", NULL);
    g_autoptr(GString) output = run_keygen(env, "-ted25519", secret, err);
    bool is_made = output && ((link(secret, path) == 0 && link(public, public_path) == 0) ||
                              errno == EEXIST || fail_errno(err, "cannot make it"));

    unlink(secret);
    unlink(public);
    rmdir(dir);
    return is_made;
}

static char *read_public_key(const char *path, char **env, Error **err)
{
    g_autofree char *public_path = g_strconcat(path, ".pub", NULL);
    char *text = NULL;

    if (access(path, F_OK) < 0 && access(public_path, F_OK) < 0 &&
        !make_pair(path, public_path, env, err))
        return NULL;
    if (g_file_get_contents(public_path, &text, NULL, NULL))
        return text;

    GString *derived = run_keygen(env, "-y", path, err);

    return derived ? g_string_free(derived, false) : NULL;
}

char *slice_identity_ensure(const char *path, char **env, Error **err)
{
    g_autofree char *text = read_public_key(path, env, err);
    g_auto(GStrv) words = text ? g_strsplit_set(g_strstrip(text), " \t\r\n", 3) : NULL;
    g_autofree char *key = words && *words ? g_strjoin(" ", words[0], words[1], NULL) : NULL;

    if (key && text_matches("^[a-z][\\w@.-]+ AAAA[A-Za-z0-9+/=]+$", key))
        return g_steal_pointer(&key);
    if (text)
        fail(err, ERROR_INVALID, "its .pub file holds no public key");
    error_context(err, "cannot use the ssh key %s", path);

    g_autofree char *word = text_quote(path);

    if (access(path, F_OK) == 0)
        error_remedy(err, "run `ssh-keygen -y -f %s > %s.pub`", word, word);
    else
        error_remedy(err, "run `ssh-keygen -t ed25519 -N '' -f %s`", word);
    return NULL;
}

char *slice_host_alias(const json_t *tpu, size_t worker)
{
    const char *id = json_get_string(tpu, "id");

    return g_strcanon(g_strdup_printf("tpu.%s-%zu", id ? id : "0", worker), WORD_CHARACTERS, '_');
}

char *slice_known_hosts_path(const char *state_dir, const json_t *tpu)
{
    g_autofree char *name =
        g_strjoin(".", json_get_string(tpu, "name"), json_get_string(tpu, "zone"),
                  json_get_string(tpu, "project"), NULL);

    return g_build_filename(state_dir, PLACE_KEYS, g_strcanon(name, WORD_CHARACTERS, '_'), NULL);
}

/* Returns false if that makes no line. */
static bool add_host(GString *text, const char *alias, const json_t *keys, char **earlier)
{
    g_autofree char *start = g_strconcat(alias, " ", NULL);
    size_t before = text->len;

    json_for_item(key, keys)
        g_string_append_printf(text, "%s%s\n", start, json_string_value(key));
    for (char **line = earlier; json_array_size(keys) == 0 && *line; line++)
        if (g_str_has_prefix(*line, start))
            g_string_append_printf(text, "%s\n", *line);
    return text->len > before;
}

static bool save(const char *path, const GString *text, Error **err)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(GError) cause = NULL;

    if (g_mkdir_with_parents(dir, 0700) < 0)
        return fail_errno(err, "cannot create %s", dir);
    if (g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_CONSISTENT,
                                 0600, &cause))
        return true;
    fail(err, ERROR_SYSTEM, "cannot keep the hosts' keys: %s", cause->message);
    return error_remedy(err, "make room in %s, and check its permissions", dir);
}

bool slice_pin_keys(const char *path, const json_t *tpu, int *unknown, Error **err)
{
    const json_t *workers = json_object_get(tpu, "workers");
    g_autofree char *earlier = NULL;
    g_autoptr(GString) text = g_string_new(NULL);

    g_file_get_contents(path, &earlier, NULL, NULL);

    g_auto(GStrv) lines = g_strsplit(earlier ? earlier : "", "\n", 0);

    *unknown = -1;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        g_autofree char *alias = slice_host_alias(tpu, i);

        if (!add_host(text, alias, json_object_get(json_array_get(workers, i), "keys"), lines) &&
            *unknown < 0)
            *unknown = (int)i;
    }
    return g_strcmp0(earlier, text->str) == 0 || save(path, text, err);
}
