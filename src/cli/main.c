#include <errno.h>
#include <signal.h>

#include "base/loop.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/output.h"

#define EXIT_MISUSE 2

static bool is_flag(const char *word, const char *name)
{
    return word[0] == '-' && streq(word + (word[1] == '-' ? 2 : 1), name);
}

static bool asks_for_help(char **words)
{
    for (; *words != NULL && !streq(*words, "--"); words++) {
        if (is_flag(*words, "help") || is_flag(*words, "h"))
            return true;
    }
    return false;
}

/* Moves *words past the command's name. */
static const struct command *take_command(char ***words)
{
    const char *first = (*words)[0], *second = (*words)[1];

    if (is_flag(first, "version"))
        first = "version";
    for (const struct command *command = NULL; (command = command_after(command)) != NULL;) {
        bool has_two = second != NULL && command_is_in(command, first) &&
                       streq(command->name + strlen(first) + 1, second);

        if (has_two || streq(command->name, first)) {
            *words += has_two ? 2 : 1;
            return command;
        }
    }
    return NULL;
}

static bool is_group(const char *word)
{
    const struct command *command = command_after(NULL);

    while (command != NULL && !command_is_in(command, word))
        command = command_after(command);
    return command != NULL;
}

/* The words name no command: at most a group. */
static int list_commands(char **words, bool on_request)
{
    const char *group = words[0] != NULL && is_group(words[0]) ? words[0] : NULL;
    const char *stray = words[group != NULL];
    bool is_unknown = stray != NULL && stray[0] != '-';

    if (is_unknown)
        print_note("peerstream: unknown command \"%s%s%.40s\"", group ? group : "",
                   group ? " " : "", stray);
    else if (stray != NULL && !on_request)
        print_note("peerstream: the command goes first, and then its flags");
    if (on_request && !is_unknown) {
        help_list(stdout, group);
        return EXIT_SUCCESS;
    }
    if (stray == NULL || group != NULL)
        help_list(stderr, group);
    else
        print_note("Run \"peerstream --help\" for the commands.");
    return EXIT_MISUSE;
}

static int run(const struct command *command, char **words)
{
    struct invocation cli = { .command = command };
    struct error err = { 0 };

    cli.misused = !flags_parse(&cli, words, &err);
    bool ok = !cli.misused && command->run(&cli, &err);
    if (ok && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        ok = failure(&err, ERR_INTERNAL, "cannot write the output: %s", strerror(errno));
    if (!ok && !is_empty(err.text))
        print_note("peerstream %s: %s", command->name, err.text);
    if (cli.misused)
        print_note("Run \"peerstream %s --help\" for its flags and an example.", command->name);

    int status = ok ? EXIT_SUCCESS : cli.misused ? EXIT_MISUSE : EXIT_FAILURE;
    invocation_fini(&cli);
    loop_fini();
    return status;
}

int main(int argc, char **argv)
{
    char **words = argv + (argc > 0);
    bool wants_help = asks_for_help(words);

    signal(SIGPIPE, SIG_IGN);
    if (*words != NULL && streq(*words, "help")) {
        wants_help = true;
        words++;
    }
    const struct command *command = *words != NULL ? take_command(&words) : NULL;
    if (command == NULL)
        return list_commands(words, wants_help);
    if (!wants_help)
        return run(command, words);
    help_command(command);
    return EXIT_SUCCESS;
}
