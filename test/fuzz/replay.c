/* Stands in for libFuzzer's main, so that any compiler can run a target on the files named. */
#include <stdio.h>

#include "base/file.h"
#include "fuzz.h"

static bool replay(const char *path, struct error *err)
{
    struct buffer file = { 0 };
    bool readable = file_read(path, 16 * MIB, &file, err);

    if (readable) {
        /* A buffer has room to spare, in which a read past the end would go unnoticed. */
        uint8_t *exact = xmalloc(file.len);

        if (file.len > 0)
            memcpy(exact, file.data, file.len);
        LLVMFuzzerTestOneInput(exact, file.len);
        free(exact);
    }
    buffer_fini(&file);
    return readable;
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc < 2) {
        fprintf(stderr, "%s: no inputs; put some seeds in test/fuzz/corpus/\n", argv[0]);
        return EXIT_FAILURE;
    }
    for (int i = 1; i < argc; i++) {
        if (!replay(argv[i], &err)) {
            fprintf(stderr, "%s: %s\n", argv[0], err.text);
            return EXIT_FAILURE;
        }
    }
    printf("%s: %d inputs passed\n", argv[0], argc - 1);
    return EXIT_SUCCESS;
}
