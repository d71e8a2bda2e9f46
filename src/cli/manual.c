/* The version, and the man page and completion that `make install` draws from the commands. */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/output.h"

static bool run_version(struct invocation *cli, struct error *err UNUSED)
{
    if (wants_json(cli))
        print_json(cli_keep(cli, json_pack("{ss}", "Version", PEERSTREAM_VERSION)));
    else
        print_line("peerstream %s", PEERSTREAM_VERSION);
    return true;
}

/* One line of roff for each line of `text`, with `between` put between them. */
static void print_roff(const char *text, const char *between)
{
    fputs("\\&", stdout);
    for (; *text != '\0'; text++) {
        if (*text == '\n')
            printf("\n%s\\&", between);
        else if (*text == '-' || *text == '\\' || *text == '\'')
            fputs(*text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_roff_flag(struct arena *arena, const struct flag *flag)
{
    fputs(".TP\n.B ", stdout);
    print_roff(flag_synopsis(arena, flag), "");
    print_roff(flag_description(arena, flag), "");
}

static bool is_in(const struct flag *flags, const struct flag *flag)
{
    while (flags->name != NULL && flags != flag)
        flags++;
    return flags == flag;
}

static void print_roff_command(struct arena *arena, const struct command *command)
{
    fputs(".SS ", stdout);
    print_roff(usage_text(arena, command), "");
    print_roff(arena_printf(arena, "%s.", command->summary), "");
    if (command->details != NULL) {
        puts(".PP");
        print_roff(command->details, ".PP\n");
    }
    for (const struct flag *flag = NULL; (flag = flag_after(command, flag)) != NULL;) {
        if (!is_in(api_flags, flag))
            print_roff_flag(arena, flag);
    }
    puts(".PP\n.RS 4\n.EX");
    print_roff(command->example, "");
    puts(".EE\n.RE");
}

static bool run_manual(struct invocation *cli, struct error *err UNUSED)
{
    puts(".nr HY 0\n.TH PEERSTREAM 1 \"\" \"peerstream " PEERSTREAM_VERSION "\"\n.ad l\n"
         ".SH NAME\npeerstream \\- replicate service catalogs between clusters\n"
         ".SH SYNOPSIS\n.B peerstream\n.I COMMAND\n.RI [ FLAGS ]\n.SH DESCRIPTION");
    print_roff("A gateway pairs with other gateways, or with Consul clusters, and exchanges "
               "services and their health with them. The serve command runs one, and the others "
               "operate it.\nFlags take one dash or two, and = or a space. Results go to standard "
               "output, and all else to standard error. Commands that use a gateway's HTTP API "
               "also take these:",
               ".PP\n");
    for (const struct flag *flag = api_flags; flag->name != NULL; flag++)
        print_roff_flag(&cli->arena, flag);
    puts(".SH COMMANDS");
    for (const struct command *command = NULL; (command = command_after(command)) != NULL;)
        print_roff_command(&cli->arena, command);
    puts(".SH EXIT STATUS\n0 for success, 1 for failure, 2 for bad usage.");
    return true;
}

static void print_completion_case(const struct command *command)
{
    printf("    '%s '*) flags='--help", command->name);
    for (const struct flag *flag = NULL; (flag = flag_after(command, flag)) != NULL;)
        printf(" --%s", flag->name);
    fputs("' choices='", stdout);
    for (const struct flag *flag = NULL; (flag = flag_after(command, flag)) != NULL;) {
        if (flag_has_choices(flag))
            printf(" --%s=%s", flag->name, flag->value);
    }
    puts("' ;;");
}

static bool run_completion(struct invocation *cli UNUSED, struct error *err UNUSED)
{
    puts("# Completion of peerstream for bash.\n"
         "_peerstream() {\n"
         "    local typed=\"${COMP_WORDS[*]:1:COMP_CWORD-1} \" flags='' choices='' words='' each\n"
         "    local commands=(");
    for (const struct command *command = NULL; (command = command_after(command)) != NULL;)
        printf("        '%s'\n", command->name);
    puts("    )\n"
         "    case $typed in");
    for (const struct command *command = NULL; (command = command_after(command)) != NULL;)
        print_completion_case(command);
    puts("    esac\n"
         "    for each in \"${commands[@]}\"; do\n"
         "        [[ $typed == ' ' ]] && words+=\" ${each% *}\"\n"
         "        [[ $each == \"$typed\"* ]] && words+=\" ${each#* }\"\n"
         "    done\n"
         "    for each in $choices; do\n"
         "        [[ $each == \"$3=\"* ]] && each=${each#*=} && words=${each//|/ }\n"
         "    done\n"
         "    [[ $2 == -* ]] && words=$flags\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\" | sort -u)\n"
         "}\n"
         "complete -o default -F _peerstream peerstream");
    return true;
}

const struct command manual_commands[] = {
    {
        .name = "version",
        .summary = "Print the version",
        .example = "peerstream --version",
        .flags = { format_flags },
        .run = run_version,
    },
    {
        .name = "manual",
        .summary = "Print the man page",
        .example = "peerstream manual | man -l -",
        .run = run_manual,
    },
    {
        .name = "completion",
        .summary = "Print a completion script for bash",
        .example = "source <(peerstream completion)",
        .run = run_completion,
    },
    { 0 },
};
