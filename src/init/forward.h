/* `chipq-init forward SOCKET PORT`: the far end of proto/port_relay.h, on its standard files. */
#pragma once

/* Returns the exit code, which is 0 if the job's end or the user's has ended it. */
int forward_run(const char *control, int port);
