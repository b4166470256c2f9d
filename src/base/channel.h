/* Hands a JSON document and any number of open files to another process, over a Unix socket. */
#pragma once

#include "base/json.h"

/* A list of descriptors that closes them when it is freed. */
GArray *fd_list_new(void);

/* Never blocks: the document goes as a file, so only a few bytes pass through the socket. */
bool channel_send(int socket_fd, const json_t *document, const GArray *fds, Error **err);

/*
 * Waits for what channel_send() sent, appending its files to fds. Returns NULL without an error
 * if the sender hung up instead.
 */
json_t *channel_receive(int socket_fd, GArray *fds, Error **err);
