/*
 * `chipq-init link SOCKET INIT ROOT SILENCE_MS KEEP_MS SSH...`, with the socket listening as its
 * descriptor 3: this machine's end of proto/packet.h. It goes into the background at once, and ends
 * with its connection, which it gives up after that much silence, or when it has long had no call.
 */
#pragma once

/* Gets the words after the verb, and returns the exit code. */
int link_run(char **words);
