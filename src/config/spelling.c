#include "config/spelling.h"

#include <ctype.h>

#define SHORTEST 4
#define LONGEST 64

static size_t keep_letters(char letters[LONGEST], const char *word)
{
    size_t len = 0;

    for (; *word != '\0' && len < LONGEST - 1; word++) {
        if (*word != '_' && *word != '-')
            letters[len++] = (char)tolower((unsigned char)*word);
    }
    return len;
}

bool is_misspelling(const char *written, const char *known)
{
    char written_letters[LONGEST + 1] = "", known_letters[LONGEST + 1] = "";
    const char *a = written_letters, *b = known_letters;

    keep_letters(written_letters, written);
    if (keep_letters(known_letters, known) < SHORTEST || streq(a, b))
        return false;
    while (*a == *b) {
        a++;
        b++;
    }
    return streq(a + 1, b) || streq(a, b + 1) || streq(a + 1, b + 1) ||
           (a[0] == b[1] && a[1] == b[0] && streq(a + 2, b + 2));
}
