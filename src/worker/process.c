#include "worker/process.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"

#define LONGEST_LINE (256 * KIB) /* A longer one is passed on in pieces. */
#define MOST_AFTER_EXIT MIB      /* What a daemon that it left behind may make us read. */
#define LONGEST_SHEBANG 256      /* Linux reads no more of a #! line. */

enum {
    OURS,
    THEIRS
}; /* The ends of a pipe. */

struct output {
    struct process *process;
    const char *source;
    int ends[2];
    struct event *readable; /* NULL after the end of the stream. */
    struct buffer line;
};

struct process {
    const struct process_handler *handler;
    void *arg;
    pid_t guard, command; /* The guard leads the group. */
    int leash[2];         /* Carries deadlines to the guard. */
    int64_t deadline, last_deadline;
    bool is_stopping;
    struct output outputs[2];
    struct event *child_changed;
};

static void end_line(struct output *output)
{
    struct buffer *line = &output->line;
    char *printable = xmalloc(line->len + 1);

    if (line->len > 0 && line->data[line->len - 1] == '\r')
        line->data[--line->len] = '\0';
    text_printable(printable, line->len + 1, line->len > 0 ? (const char *)line->data : "");
    line->len = 0;
    output->process->handler->line(output->process->arg, output->source, printable);
    free(printable);
}

/* Returns how much it read: zero at the end of the stream, and less if there is nothing yet. */
static ssize_t read_output(struct output *output)
{
    char chunk[16 * KIB];
    ssize_t len = read(output->ends[OURS], chunk, sizeof(chunk));

    for (ssize_t i = 0; i < len; i++) {
        if (chunk[i] != '\n')
            buffer_append(&output->line, chunk[i] == '\t' || chunk[i] == '\0' ? " " : &chunk[i], 1);
        if (chunk[i] == '\n' || output->line.len == LONGEST_LINE)
            end_line(output);
    }
    return len;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct output *output = arg;

    if (read_output(output) == 0) {
        event_free(output->readable);
        output->readable = NULL;
    }
}

/* It does not wait for the end of the stream, which a daemon may hold open. */
static void drain(struct output *output)
{
    size_t total = 0;

    for (ssize_t len; total < MOST_AFTER_EXIT && (len = read_output(output)) > 0;)
        total += (size_t)len;
    if (output->line.len > 0)
        end_line(output);
}

void process_set_reading(struct process *process, bool reading)
{
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        struct event *readable = process->outputs[i].readable;

        if (readable != NULL && reading)
            event_add(readable, NULL);
        else if (readable != NULL)
            event_del(readable);
    }
}

static void on_child_changed(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    struct process *process = arg;
    char failure[80];
    int status;

    if (waitpid(process->command, &status, WNOHANG) != process->command)
        return;
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++)
        drain(&process->outputs[i]);
    if (WIFEXITED(status))
        snprintf(failure, sizeof(failure), "the command exited with status %d",
                 WEXITSTATUS(status));
    else
        snprintf(failure, sizeof(failure), "the command was ended by signal %d", WTERMSIG(status));
    process->handler->exited(process->arg, status == 0 ? NULL : failure);
}

static _Noreturn void be_guard(const int leash[2], int64_t deadline)
{
    struct pollfd news = { .fd = STDIN_FILENO, .events = POLLIN };
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    close(leash[OURS]);
    dup2(leash[THEIRS], STDIN_FILENO);
    syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0); /* musl has no closefrom(). */
    while (poll(&news, 1, (int)MAX(deadline - clock_now(), 0)) > 0 &&
           read(STDIN_FILENO, &deadline, sizeof(deadline)) == sizeof(deadline))
        continue;
    kill(-getpid(), SIGKILL);
    _exit(EXIT_FAILURE);
}

static _Noreturn void be_command(const struct process *process, char *const *command,
                                 const char *stdin_path)
{
    enum {
        CANNOT_RUN = 127
    };

    signal(SIGPIPE, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    dup2(process->outputs[0].ends[THEIRS], STDOUT_FILENO);
    dup2(process->outputs[1].ends[THEIRS], STDERR_FILENO);
    if (setpgid(0, process->guard) == 0 &&
        dup2(open(stdin_path, O_RDONLY | O_CLOEXEC), STDIN_FILENO) == STDIN_FILENO)
        execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(CANNOT_RUN);
}

static bool spawn(struct process *process, char *const *command, const char *stdin_path,
                  int64_t deadline)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, process->leash) != 0 ||
        pipe2(process->outputs[0].ends, O_CLOEXEC) != 0 ||
        pipe2(process->outputs[1].ends, O_CLOEXEC) != 0)
        return false;
    process->guard = fork();
    if (process->guard == 0)
        be_guard(process->leash, deadline);
    if (process->guard < 0 || setpgid(process->guard, process->guard) != 0)
        return false;
    process->command = fork();
    if (process->command == 0)
        be_command(process, command, stdin_path);
    /* Both sides set the group, since either may run first. */
    if (process->command > 0)
        setpgid(process->command, process->guard);
    return process->command > 0;
}

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void listen_to(struct output *output)
{
    close_end(&output->ends[THEIRS]);
    evutil_make_socket_nonblocking(output->ends[OURS]);
    output->readable = allocated(
        event_new(loop_base(), output->ends[OURS], EV_READ | EV_PERSIST, on_readable, output));
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* For the caller to free. NULL if there is none. */
static char *find_in_path(const char *program)
{
    char *folders = xstrdup(getenv("PATH") != NULL ? getenv("PATH") : "/bin:/usr/bin");
    char *path = NULL;

    for (char *rest = folders; rest != NULL && path == NULL;) {
        const char *folder = strsep(&rest, ":");

        path = xasprintf("%s/%s", is_empty(folder) ? "." : folder, program);
        if (!is_program(path))
            replace_string(&path, NULL);
    }
    free(folders);
    return path;
}

/* The file that execvp() would run, for the caller to free. */
static char *find_program(const char *program, struct error *err)
{
    char *path = NULL;

    if (strchr(program, '/') == NULL) {
        path = find_in_path(program);
        if (path == NULL)
            error_set(err, ERR_NOT_FOUND,
                      "cannot run \"%s\": it is not in PATH; write ./NAME for a file here, and "
                      "give each argument as a word of its own",
                      program);
    } else if (access(program, F_OK) != 0) {
        error_set(err, ERR_NOT_FOUND, "cannot run %s: %s", program, strerror(errno));
    } else if (!is_program(program)) {
        error_set(err, ERR_INVALID, "cannot run %s: it is not an executable file; see chmod +x",
                  program);
    } else {
        path = xstrdup(program);
    }
    return path;
}

static bool check_interpreter(const char *script, const char *interpreter, struct error *err)
{
    char *path = find_program(interpreter, err);
    bool found = path != NULL;

    free(path);
    return found || failure(err, ERR_NOT_FOUND,
                            "cannot run %s: its interpreter %s is missing or not executable; "
                            "install it, or mend the #! line",
                            script, interpreter);
}

/* Passes what is no script, or cannot be read: a program need not be readable. */
static bool check_script(const char *path, struct error *err)
{
    char line[LONGEST_SHEBANG], *rest;
    FILE *file = fopen(path, "re");
    bool has_line = file != NULL && fgets(line, sizeof(line), file) != NULL;

    if (file != NULL)
        fclose(file);
    if (!has_line || !text_has_prefix(line, "#!"))
        return true;
    if (text_has_suffix(line, "\r\n"))
        return failure(err, ERR_INVALID, "cannot run %s: its lines end in CRLF; save it with LF",
                       path);

    const char *interpreter = strtok_r(line + strlen("#!"), " \t\n", &rest);
    const char *argument = strtok_r(NULL, " \t\n", &rest);
    if (interpreter == NULL)
        return true;
    /* env runs its argument, unless that is an option or sets a variable. */
    bool runs_argument = text_has_suffix(interpreter, "/env") && argument != NULL &&
                         argument[0] != '-' && strchr(argument, '=') == NULL;
    return check_interpreter(path, interpreter, err) &&
           (!runs_argument || check_interpreter(path, argument, err));
}

bool process_can_run(const char *program, struct error *err)
{
    char *path = find_program(program, err);
    bool ok = path != NULL && check_script(path, err);

    free(path);
    return ok;
}

struct process *process_start(char *const *command, const char *stdin_path, int64_t deadline,
                              const struct process_handler *handler, void *arg, struct error *err)
{
    struct process *process = NEW(struct process);

    *process = (struct process){
        .handler = handler,
        .arg = arg,
        .leash = { -1, -1 },
        .deadline = deadline,
        .last_deadline = NEVER,
        .outputs = { { process, "stdout", .ends = { -1, -1 } },
                     { process, "stderr", .ends = { -1, -1 } } },
        .child_changed = allocated(evsignal_new(loop_base(), SIGCHLD, on_child_changed, process)),
    };
    event_add(process->child_changed, NULL);
    if (!spawn(process, command, stdin_path, deadline)) {
        error_set(err, ERR_INTERNAL, "cannot start %s: %s", command[0], strerror(errno));
        process_free(process);
        return NULL;
    }
    close_end(&process->leash[THEIRS]);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++)
        listen_to(&process->outputs[i]);
    process_set_reading(process, true);
    return process;
}

void process_set_deadline(struct process *process, int64_t deadline)
{
    process->deadline = MIN(deadline, process->last_deadline);
    /* This fails only if the guard has acted already. */
    send(process->leash[OURS], &process->deadline, sizeof(deadline), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void process_stop(struct process *process, int64_t deadline)
{
    if (!process->is_stopping)
        kill(-process->guard, SIGTERM);
    process->is_stopping = true;
    process->last_deadline = MIN(deadline, process->last_deadline);
    process_set_deadline(process, process->deadline);
}

void process_free(struct process *process)
{
    if (process == NULL)
        return;
    /* What a finished command left running is its business; what a stopped one left is not. */
    if (process->guard > 0) {
        kill(process->is_stopping ? -process->guard : process->guard, SIGKILL);
        waitpid(process->guard, NULL, 0);
    }
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        struct output *output = &process->outputs[i];

        if (output->readable != NULL)
            event_free(output->readable);
        close_end(&output->ends[OURS]);
        close_end(&output->ends[THEIRS]);
        buffer_fini(&output->line);
    }
    close_end(&process->leash[OURS]);
    close_end(&process->leash[THEIRS]);
    event_free(process->child_changed);
    free(process);
}
