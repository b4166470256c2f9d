/*
 * What passes between chipq and `chipq server stdio` before anything else does.
 *
 * The caller sends a line of JSON, with its `version` and an operation. The far end writes the mark
 * to both outputs, since login scripts may have written to either. On standard output a line of
 * JSON follows it, with the `version` there, what was `said` on standard error meanwhile, and
 * perhaps an `error`. No release may change this much, by which each knows another.
 */
#pragma once

#include <string.h>

#include "base/json.h"

#define HANDSHAKE_MARK "\036chipq\036\n"
#define REMOTE_OP_KEY "errand"

/* Relays HTTP to the daemon. With `origin`, the handshake has the login's; `mounts` are checked. */
#define REMOTE_OP_SERVE "serve"
/* Exits with 0 once somebody else has started the daemon. */
#define REMOTE_OP_AWAIT "await"
/* Exits with 0 at the end of its input, which shows that the connection has held until then. */
#define REMOTE_OP_KEEPALIVE "witness"
/* Writes the `path` of a `job` and `rank` as a bundle, for `chipq-init receive`. */
#define REMOTE_OP_SEND "send"
/* Becomes the far end of proto/port_relay.h, for the `port` of a `job` and `rank`. */
#define REMOTE_OP_FORWARD "forward"

/* Releases work together if they differ only in their last number. */
static inline bool handshake_is_compatible(const json_t *line)
{
    const char *version = json_get_string(line, "version");
    g_autofree char *series = g_strdup(CHIPQ_VERSION);

    strrchr(series, '.')[1] = '\0';
    return version && g_str_has_prefix(version, series);
}

/* What follows the mark in the text, or NULL if it has none. */
static inline const char *handshake_skip_noise(const GString *text)
{
    const char *mark = memmem(text->str, text->len, HANDSHAKE_MARK, strlen(HANDSHAKE_MARK));

    return mark ? mark + strlen(HANDSHAKE_MARK) : NULL;
}
