/* `chipq-init host ROOT LINK KEEP_MS`: a host's end of proto/packet.h. It ends with the connection.
 */
#pragma once

/* The line that it writes before its first packet. */
#define SERVING "chipq-serving"

/* Gets its own path, and the words after the verb. Returns the exit code. */
int serve_run(const char *self, char **words);
