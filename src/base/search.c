#include "base/search.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

static bool is_ascii(const char *text)
{
    while (*text != '\0' && (unsigned char)*text < 0x80)
        text++;
    return *text == '\0';
}

/* The caller frees it. */
static wchar_t *lower_case(const char *text)
{
    size_t room = strlen(text) + 1;
    wchar_t *wide = xcalloc(room, sizeof(*wide));

    mbstowcs(wide, text, room - 1);
    for (wchar_t *each = wide; *each != L'\0'; each++)
        *each = (wchar_t)towlower((wint_t)*each);
    return wide;
}

bool text_mentions(const char *text, const char *phrase)
{
    static locale_t utf8;

    if (is_ascii(text) || is_ascii(phrase))
        return strcasestr(text, phrase) != NULL;
    if (utf8 == NULL)
        utf8 = allocated(newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL));

    locale_t before = uselocale(utf8);
    wchar_t *lower_text = lower_case(text), *lower_phrase = lower_case(phrase);
    bool found = wcsstr(lower_text, lower_phrase) != NULL;

    uselocale(before);
    free(lower_text);
    free(lower_phrase);
    return found;
}
