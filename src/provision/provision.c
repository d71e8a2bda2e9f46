#include "jobs/follow.h"
#include "jobs/job.h"
#include "jobs/tasks.h"
#include "provision/plan.h"
#include "provision/submissions.h"

const void *stored_message(const struct db *db, char *key)
{
    const struct record *record = db_get(db, key);

    free(key);
    return record != NULL ? record->message : NULL;
}

static void on_job_changed(void *arg, const struct record *old, const struct record *now)
{
    struct provisioner *provisioner = arg;

    tasks_note_job(provisioner->tasks, old != NULL ? old->message : NULL,
                   now != NULL ? now->message : NULL);
    followers_wake(provisioner->followers);
}

static const struct table tables[] = {
    { .name = GRANTS_TABLE, .type = &stored__grants__descriptor },
    { .name = JOB_TABLE, .type = &stored__job__descriptor, .changed = on_job_changed },
    { .name = CHUNK_TABLE, .type = &stored__chunk__descriptor },
    { .name = TASK_STATE_TABLE, .type = &stored__task_state__descriptor },
};

struct provisioner *provision_new(struct db *db, struct catalog *catalog, struct cluster *cluster,
                                  struct peerstream *peerstream)
{
    struct provisioner *provisioner = NEW(struct provisioner);

    *provisioner = (struct provisioner){
        .db = db, .catalog = catalog, .cluster = cluster, .peerstream = peerstream
    };
    provisioner->submissions = submissions_new(provisioner);
    provisioner->tasks = tasks_new(provisioner);
    provisioner->followers = followers_new(db);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        db_add_table(db, &tables[i], provisioner);
    return provisioner;
}

void provision_free(struct provisioner *provisioner)
{
    if (provisioner == NULL)
        return;
    followers_free(provisioner->followers);
    tasks_free(provisioner->tasks);
    submissions_free(provisioner->submissions);
    free(provisioner->bindings);
    free(provisioner);
}
