/* A command describes itself once. Dispatch, --help, the man page and completion all read that. */
#pragma once

#include "base/json.h"
#include "base/map.h"

enum flag_kind {
    FLAG_TEXT,
    FLAG_SWITCH,   /* Takes no value, but for --name=false. */
    FLAG_OPTIONAL, /* --name or --name=VALUE. Bare, its text is "". */
    FLAG_DURATION,
    FLAG_NUMBER, /* Whole and not negative; may end in KiB, MiB or GiB. */
    FLAG_LIST,   /* Separated by commas, or repeated. */
    FLAG_REPEATED,
};

/* A list of these ends with a NULL name. */
struct flag {
    const char *name;  /* Without dashes. */
    const char *value; /* "FILE", "HOST:PORT", or choices that are enforced: "table|json". */
    const char *help;  /* A phrase with a capital and no full stop. */
    enum flag_kind kind;
    bool required;
    const char *fallback; /* The default, as it would be typed. */
    const char *variable; /* The environment variable that stands in for it. */
};

/* Shared by many commands. */
extern const struct flag api_flags[];       /* --http-addr, --token-file, --ca-file */
extern const struct flag format_flags[];    /* --format */
extern const struct flag peer_name_flags[]; /* --name PEER */

/* One run of a command. Flags have been checked against their kinds, and operands counted. */
struct invocation {
    const struct command *command;
    char **operands; /* Ends with NULL. Everything after "--" is one. */
    size_t operand_count;
    struct arena arena; /* Freed when the command has returned. */

    struct map values;
    struct client *client;
    json_t *kept;
    bool misused;
};

#define ANY_NUMBER SIZE_MAX

/* A group is a list of these that ends with a NULL name, and is listed in commands.c. */
struct command {
    const char *name;     /* "status", or "peering list". */
    const char *operands; /* As in the usage line: "FILE...". May be NULL. */
    size_t min_operands, max_operands;
    const char *summary; /* One line, with a capital and no full stop. */
    const char *details; /* Sentences, which are wrapped; "\n" parts paragraphs. May be NULL. */
    const char *example; /* Whole command lines, parted by "\n". */
    const struct flag *flags[5];
    bool from_environment; /* Each flag can also be PEERSTREAM_FLAG_NAME. */
    /* False prints the error, if it has a text, and exits with 1, or with 2 after misuse(). */
    bool (*run)(struct invocation *cli, struct error *err);
};

/* Each gives the flag's value, else its variable's, else its fallback, else NULL or zero. `name`
 * must be one of the command's flags. Results last as long as the invocation. */
const char *flag_text(const struct invocation *cli, const char *name);
bool flag_is_on(const struct invocation *cli, const char *name);
int64_t flag_duration(const struct invocation *cli, const char *name);
uint64_t flag_number(const struct invocation *cli, const char *name);
char **flag_list(const struct invocation *cli, const char *name, size_t *count);
/* Whether it has a value of its own, and not just a fallback. */
bool flag_is_given(const struct invocation *cli, const char *name);

/* As duration_parse(), but a bare number is refused: nobody who types 30 means nanoseconds. */
MUST_USE bool flag_parse_duration(const char *text, int64_t *ms, struct error *err);
/* Sets the body's "Meta" from each --meta KEY=VALUE. */
MUST_USE bool add_meta_flags(struct invocation *cli, json_t *body, struct error *err);

/* For `return misuse(cli, err, ...)`: the command line itself is wrong. */
bool misuse(struct invocation *cli, struct error *err, const char *format, ...) PRINTF_LIKE(3, 4);

/* Takes `value`, and returns it borrowed for as long as the invocation lasts. */
json_t *cli_keep(struct invocation *cli, json_t *value);

/* Fails for a token that was given in place of its file, which "cannot read PATH" would repeat. */
MUST_USE bool check_not_a_token(const char *path, struct error *err);
/* A small file, or standard input for "-", without the white space around it. NULL on failure. */
MUST_USE char *cli_read_file(struct invocation *cli, const char *path, struct error *err);
/* The contents of --token-file, or NULL without one. */
MUST_USE bool cli_token(struct invocation *cli, const char **token, struct error *err);
/* SECRET itself, or what "@FILE" or "-" holds. NULL on failure. */
MUST_USE const char *cli_read_secret(struct invocation *cli, const char *argument,
                                     struct error *err);

void invocation_fini(struct invocation *cli);
