#include "cli/help.h"

#include "cli/commands.h"
#include "cli/flags.h"

#define PAGE_WIDTH 80
#define NAME_COLUMN 26
#define FLAG_COLUMN 30

char *flag_synopsis(struct arena *arena, const struct flag *flag)
{
    if (flag->kind == FLAG_SWITCH)
        return arena_printf(arena, "--%s", flag->name);
    return arena_printf(arena, flag->kind == FLAG_OPTIONAL ? "--%s[=%s]" : "--%s %s", flag->name,
                        flag->value);
}

char *flag_description(struct arena *arena, const struct flag *flag)
{
    char *text = arena_strdup(arena, flag->help);

    if (flag->kind == FLAG_REPEATED)
        text = arena_printf(arena, "%s; may be repeated", text);
    if (flag->fallback != NULL && flag->variable != NULL)
        return arena_printf(arena, "%s (default: $%s, or %s)", text, flag->variable,
                            flag->fallback);
    if (flag->variable != NULL)
        return arena_printf(arena, "%s (default: $%s)", text, flag->variable);
    return flag->fallback ? arena_printf(arena, "%s (default: %s)", text, flag->fallback) : text;
}

char *usage_text(struct arena *arena, const struct command *command)
{
    char *text = arena_printf(arena, "peerstream %s", command->name);
    bool has_options = false;

    for (const struct flag *flag = NULL; (flag = flag_after(command, flag)) != NULL;) {
        if (flag->required)
            text = arena_printf(arena, "%s %s", text, flag_synopsis(arena, flag));
        has_options |= !flag->required;
    }
    return arena_printf(arena, "%s%s%s%s", text, has_options ? " [FLAGS]" : "",
                        command->operands ? " " : "", command->operands ? command->operands : "");
}

/* The cursor is at column `indent` already. */
static void print_wrapped(FILE *out, const char *text, size_t indent)
{
    for (size_t column = indent; *text != '\0';) {
        size_t len = strcspn(text, " \n");

        if (column > indent && column + 1 + len > PAGE_WIDTH) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        column += (size_t)fprintf(out, "%s%.*s", column > indent ? " " : "", (int)len, text);
        if (text[len] == '\n') {
            fprintf(out, "\n\n%*s", (int)indent, "");
            column = indent;
        }
        text += len + strspn(text + len, " \n");
    }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *term, const char *text, int column)
{
    int used = fprintf(out, "  %s", term);

    if (used + 2 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", column - used, "");
    print_wrapped(out, text, (size_t)column);
}

void help_list(FILE *out, const char *group)
{
    if (group == NULL)
        fputs("peerstream replicates service catalogs between clusters.\n\n", out);
    fprintf(out, "Usage: peerstream %s%sCOMMAND [FLAGS]\n\n", group ? group : "", group ? " " : "");
    for (const struct command *command = NULL; (command = command_after(command)) != NULL;) {
        if (group == NULL || command_is_in(command, group))
            print_entry(out, command->name, command->summary, NAME_COLUMN);
    }
    fputs("\nAdd --help to a command for its flags and an example.\n", out);
}

void help_command(const struct command *command)
{
    struct arena arena = { 0 };
    char *examples = arena_strdup(&arena, command->example);

    printf("Usage: %s\n\n", usage_text(&arena, command));
    print_wrapped(stdout,
                  arena_printf(&arena, "%s.%s%s", command->summary, command->details ? "\n" : "",
                               command->details ? command->details : ""),
                  0);
    if (flag_after(command, NULL) != NULL)
        puts("\nFlags:");
    for (const struct flag *flag = NULL; (flag = flag_after(command, flag)) != NULL;)
        print_entry(stdout, flag_synopsis(&arena, flag), flag_description(&arena, flag),
                    FLAG_COLUMN);
    puts("\nExample:");
    while (examples != NULL)
        printf("  %s\n", strsep(&examples, "\n"));
    arena_fini(&arena);
}
