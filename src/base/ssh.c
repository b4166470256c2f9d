#include "base/ssh.h"

#include <string.h>

#include "base/text.h"

bool ssh_was_refused(const char *said)
{
    return strstr(said, "Permission denied (") || strstr(said, "Host key verification failed") ||
           strstr(said, "Too many authentication failures");
}

char *ssh_last_words(const char *said, const char *otherwise)
{
    g_autofree char *whole = g_strdup(said);
    const char *line = text_last_line(whole);

    return g_strdup(!*line ? otherwise
                           : line + (g_str_has_prefix(line, "ssh: ") ? strlen("ssh: ") : 0));
}
