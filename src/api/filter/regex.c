#include "api/filter/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define LONGEST_PATTERN 2048
#define LARGEST_HEAP_KIB 4096
/* Work is counted in tries of one part of a pattern, and in bytes passed over. */
#define MOST_DEBT 500000
#define FORGIVEN_FOR_AN_ITEM 4096
#define FORGIVEN_FOR_A_BYTE 16

struct regex {
    pcre2_code *code;
};

struct regex_run {
    struct regex_account *account;
    size_t position;
};

static void forgive(struct regex_account *account, size_t work)
{
    account->debt -= MIN(account->debt, work);
}

void regex_account_next_item(struct regex_account *account)
{
    forgive(account, FORGIVEN_FOR_AN_ITEM);
}

static void *allocate(size_t size, void *arena)
{
    return arena_alloc(arena, size);
}

static void leave_to_arena(void *memory UNUSED, void *arena UNUSED)
{
}

struct regex *regex_compile(struct arena *arena, const char *pattern, struct error *err)
{
    const uint32_t options =
        PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    pcre2_compile_context *context =
        pcre2_compile_context_create(pcre2_general_context_create(allocate, leave_to_arena, arena));
    struct regex *regex = ARENA_NEW(arena, struct regex);
    PCRE2_UCHAR why[256];
    PCRE2_SIZE offset;
    int code;

    pcre2_set_max_pattern_length(context, LONGEST_PATTERN);
    regex->code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &code, &offset, context);
    if (regex->code != NULL)
        return regex;
    pcre2_get_error_message(code, why, sizeof(why));
    error_set(err, ERR_INVALID, "\"%.60s\" is no pattern: %s", pattern, (const char *)why);
    return NULL;
}

/* Called before each try. PCRE2's own limit starts anew at each place in the text, and counts no
 * bytes. A try that fails may have passed over the rest of the text unseen, though quickly. */
static int count_work(pcre2_callout_block *block, void *arg)
{
    struct regex_run *run = arg;
    size_t now = block->current_position;

    run->account->debt += 1 + (MAX(now, run->position) - MIN(now, run->position)) +
                          (block->subject_length - now) / 256;
    run->position = now;
    return run->account->debt > MOST_DEBT ? PCRE2_ERROR_CALLOUT : 0;
}

bool regex_matches(const struct regex *regex, const char *text, struct regex_account *account)
{
    if (account->overdrawn)
        return false;
    pcre2_match_context *context = allocated(pcre2_match_context_create(NULL));
    pcre2_match_data *match = allocated(pcre2_match_data_create(1, NULL));
    struct regex_run run = { .account = account };
    size_t len = strlen(text);

    pcre2_set_callout(context, count_work, &run);
    pcre2_set_heap_limit(context, LARGEST_HEAP_KIB);
    int result = pcre2_match(regex->code, (PCRE2_SPTR)text, len, 0, 0, match, context);
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    forgive(account, len * FORGIVEN_FOR_A_BYTE);
    account->overdrawn = result < PCRE2_ERROR_NOMATCH;
    return result >= 0;
}
