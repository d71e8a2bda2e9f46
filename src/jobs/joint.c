/* Plan, apply and jobs as one, until the gateway sets them up apart. */
#include "jobs/jobs.h"
#include "provision/provisioner.h"

static struct jobs *jobs;

struct provisioner *provision_new(struct db *db, struct catalog *catalog, struct cluster *cluster,
                                  struct peerstream *peerstream)
{
    jobs = jobs_new(db, catalog, cluster);
    return provisioner_new(db, catalog, cluster, peerstream);
}

void provision_free(struct provisioner *provisioner)
{
    jobs_free(jobs);
    provisioner_free(provisioner);
}

void provision_serve(struct provisioner *provisioner, struct grpc_server *control,
                     const struct access *access)
{
    const struct rpc_port port = { control, provisioner->cluster, access };

    provisioner_serve(provisioner, &port);
    jobs_serve(jobs, &port);
}

bool provision_check_tasks(const struct config *config, struct error *err)
{
    return jobs_check_tasks(config, err);
}

void provision_set_tasks(struct provisioner *provisioner UNUSED, const struct config *config)
{
    jobs_set_tasks(jobs, config);
}

struct jobs *provision_jobs(void)
{
    return jobs;
}
