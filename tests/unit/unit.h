/* Shared by the unit tests. */
#pragma once

#include "base/cleanup.h"

/* Takes over the first string. */
#define assert_text(made, expected)            \
    G_STMT_START                               \
    {                                          \
        g_autofree char *actual = (made);      \
        g_assert_cmpstr(actual, ==, expected); \
    }                                          \
    G_STMT_END

/* Any bytes but NUL, with those that mean something to a parser made likely. */
static inline char *random_bytes(GRand *random)
{
    static const char special[] = " \n\r\t%='\"\\$`{}<>";
    GString *text = g_string_new(NULL);

    for (int len = g_rand_int_range(random, 0, 24); len > 0; len--)
        g_string_append_c(text, g_rand_boolean(random)
                                    ? special[g_rand_int_range(random, 0, sizeof special - 1)]
                                    : (char)g_rand_int_range(random, 1, 256));
    return g_string_free(text, false);
}
