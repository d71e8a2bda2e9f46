#include "gateway/rereader.h"

#include <utlist.h>

#include "base/slices.h"

struct discarded_config {
    struct config config;
    struct discarded_config *next;
};

struct rereader {
    const struct gateway_options *options;
    reread_fn *done;
    void *arg;
    struct config config;
    bool is_reading;
    struct discarded_config *discarded;
    struct sliced_work *work;
};

static void end_reading(struct rereader *rereader, const struct error *err)
{
    rereader->is_reading = false;
    rereader->done(rereader->arg, err == NULL ? &rereader->config : NULL, err);
    rereader_discard(rereader, &rereader->config);
}

static void read_on(struct rereader *rereader)
{
    const struct gateway_options *options = rereader->options;
    struct config *config = &rereader->config;
    struct error err;

    if (!config_is_reading(config))
        end_reading(rereader, options->take_settings(options->arg, config, &err) ? NULL : &err);
    else if (!config_step(config, &err))
        end_reading(rereader, &err);
}

static void free_first_discarded(struct rereader *rereader)
{
    struct discarded_config *first = rereader->discarded;

    rereader->discarded = first->next;
    config_fini(&first->config);
    free(first);
}

static bool step(void *arg)
{
    struct rereader *rereader = arg;

    if (rereader->discarded == NULL)
        read_on(rereader);
    else if (!config_shed(&rereader->discarded->config))
        free_first_discarded(rereader);
    return rereader->is_reading || rereader->discarded != NULL;
}

struct rereader *rereader_new(const struct gateway_options *options, reread_fn *done, void *arg)
{
    struct rereader *rereader = NEW(struct rereader);

    *rereader = (struct rereader){ .options = options, .done = done, .arg = arg };
    rereader->work = sliced_work_new("reloading the configuration", step, rereader);
    return rereader;
}

void rereader_free(struct rereader *rereader)
{
    if (rereader == NULL)
        return;
    while (rereader->discarded != NULL)
        free_first_discarded(rereader);
    config_fini(&rereader->config);
    sliced_work_free(rereader->work);
    free(rereader);
}

void rereader_start(struct rereader *rereader)
{
    struct error err;

    rereader_discard(rereader, &rereader->config);
    rereader->is_reading = true;
    if (!rereader->options->queue_files(rereader->options->arg, &rereader->config, &err))
        end_reading(rereader, &err);
}

void rereader_discard(struct rereader *rereader, struct config *config)
{
    struct discarded_config *discarded = NEW(struct discarded_config);

    discarded->config = *config;
    *config = (struct config){ 0 };
    LL_PREPEND(rereader->discarded, discarded);
    sliced_work_wake(rereader->work);
}
