#include "worker/files.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

#include "base/file.h"
#include "base/json.h"
#include "base/pb.h"

static json_t *instance_json(const Peerstream__V1__Instance *instance)
{
    json_t *meta = json_object(), *ports = instance->n_ports > 0 ? json_object() : NULL;

    for (size_t i = 0; i < instance->n_meta; i++)
        json_object_set_new(meta, instance->meta[i]->key, json_string(instance->meta[i]->value));
    for (size_t i = 0; i < instance->n_ports; i++)
        json_object_set_new(ports, instance->ports[i]->key,
                            json_integer(instance->ports[i]->value));
    return json_pack(
        "{ss ss ss ss ss si ss si so so so*}", "Service", instance->service, "ID", instance->id,
        "Node", instance->node, "Peer", instance->peer, "Address", instance->address, "Port",
        instance->port, "Status", instance->status, "Weight", instance->weight, "Tags",
        json_of_strings(instance->tags, instance->n_tags), "Meta", meta, "Ports", ports);
}

static bool write_instances(const char *path, const Peerstream__V1__AcquireJobResponse *job,
                            struct error *err)
{
    json_t *list = json_array();

    for (size_t i = 0; i < job->n_instances; i++)
        json_array_append_new(list, instance_json(job->instances[i]));

    char *text = allocated(json_dumps(list, JSON_COMPACT)), *line = xasprintf("%s\n", text);
    bool ok = file_replace(path, bytes_of_string(line), 0600, err);
    free(line);
    free(text);
    json_decref(list);
    return ok;
}

bool job_files_write(struct job_files *files, const Peerstream__V1__AcquireJobResponse *job,
                     struct error *err)
{
    const char *parent = getenv("TMPDIR");
    char *folder = xasprintf("%s/peerstream-job-XXXXXX", is_empty(parent) ? "/tmp" : parent);

    if (mkdtemp(folder) == NULL) {
        error_set(err, ERR_INTERNAL, "cannot make %s: %s; set TMPDIR", folder, strerror(errno));
        free(folder);
        return false;
    }
    files->folder = folder;
    files->instances = xasprintf("%s/instances.json", folder);
    files->state = xasprintf("%s/state", folder);
    setenv("PEERSTREAM_TASK", job->job->task, true);
    setenv("PEERSTREAM_JOB", job->job->id, true);
    setenv("PEERSTREAM_INSTANCES_FILE", files->instances, true);
    setenv("PEERSTREAM_STATE_FILE", files->state, true);
    return write_instances(files->instances, job, err) &&
           file_replace(files->state, pb_bytes(job->state), 0600, err);
}

bool job_files_read_state(const struct job_files *files, struct buffer *state, struct error *err)
{
    return file_read(files->state, MAX_JOB_STATE, state, err) || err->kind == ERR_NOT_FOUND;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    remove(path);
    return 0;
}

void job_files_remove(struct job_files *files)
{
    enum {
        OPEN_FOLDERS = 8
    };

    if (files->folder != NULL)
        nftw(files->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(files->folder);
    free(files->instances);
    free(files->state);
    *files = (struct job_files){ 0 };
}
