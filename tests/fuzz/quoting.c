/* A shell script, into which values are put. */
#include "job/quoting.h"
#include "fuzz.h"

/* Wherever it stands, a plain word stays as it is, and any value is still all there. */
void fuzz(const char *input, size_t size G_GNUC_UNUSED)
{
    g_autoptr(Quoting) quoting = quoting_new(input);

    for (const char *at = input; *at; at++) {
        g_autofree char *plain = quoting_protect(quoting, at, "0.1");
        g_autofree char *odd = quoting_protect(quoting, at, "a 'b' $c");
        g_autofree char *bare = quoting_is_bare(quoting, at) ? g_shell_unquote(odd, NULL) : NULL;

        g_assert_cmpstr(plain, ==, "0.1");
        g_assert_true(!bare || g_str_equal(bare, "a 'b' $c"));
    }
}
