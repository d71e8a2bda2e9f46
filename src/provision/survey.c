#include "provision/survey.h"

#include "peerstream/delivery.h"

#define MAX_REJECTIONS 100 /* Those whose reason is kept. */

static void add_rejection(struct delivery_survey *survey, const char *peer, const char *service,
                          const char *reason)
{
    if (survey->after.n_rejections == MAX_REJECTIONS)
        return;

    Peerstream__V1__Rejection *rejection = ARENA_NEW(&survey->arena, Peerstream__V1__Rejection);
    peerstream__v1__rejection__init(rejection);
    rejection->peer = (char *)peer;
    rejection->service = (char *)service;
    rejection->reason = arena_strdup(&survey->arena, reason);
    LIST_ADD(&survey->arena, &survey->after, rejections, rejection);
}

/* A refusal stands until the peer accepts, even if its link goes meanwhile. */
static void keep_rejection(struct delivery_survey *survey, const char *peer)
{
    for (size_t i = 0; i < survey->before->n_rejections; i++) {
        const Peerstream__V1__Rejection *rejection = survey->before->rejections[i];

        if (streq(rejection->peer, peer))
            add_rejection(survey, peer, rejection->service, rejection->reason);
    }
}

static uint8_t ask_stream(struct delivery_survey *survey, const char *service, size_t position)
{
    const Stored__Submission *submission = survey->record->message;
    const char *peer = submission->peers[position];
    struct error reason;
    enum delivery_state state =
        peering_delivery(survey->peerstream, peer, service, survey->record->modify_index, &reason);

    if (state == DELIVERY_DONE || state == DELIVERY_NO_PEER)
        return PEER_CONFIRMED;
    if (state == DELIVERY_REJECTED)
        add_rejection(survey, peer, service, reason.text);
    else if (peer_state(survey->before, position) == PEER_REJECTED)
        keep_rejection(survey, peer);
    else
        return state == DELIVERY_OFFLINE ? PEER_OFFLINE : PEER_AWAITED;
    return PEER_REJECTED;
}

/* Each peer counts as confirmed until a service shows otherwise. */
void delivery_survey_start(struct delivery_survey *survey, const struct peerstream *peerstream,
                           const struct record *submission, const struct record *progress)
{
    size_t count = ((const Stored__Submission *)submission->message)->n_peers;

    *survey = (struct delivery_survey){
        .peerstream = peerstream,
        .record = record_hold(submission),
        .progress = record_hold(progress),
        .before = progress->message,
        .after = STORED__PROGRESS__INIT,
        .is_confirmed = true,
    };
    survey->after.peers = (ProtobufCBinaryData){ count, arena_alloc(&survey->arena, count) };
    memset(survey->after.peers.data, PEER_CONFIRMED, count);
}

static void ask_peers(struct delivery_survey *survey, const Stored__Submission__Awaited *awaited,
                      const char *service)
{
    uint8_t *states = survey->after.peers.data;

    for (size_t i = 0; i < awaited->n_peers; i++) {
        size_t peer = awaited->peers[i];

        /* An awaited peer is asked on, since it may have rejected another service. */
        if (peer >= survey->after.peers.len || peer_state(survey->before, peer) == PEER_CONFIRMED ||
            states[peer] == PEER_OFFLINE || states[peer] == PEER_REJECTED)
            continue;

        uint8_t state = ask_stream(survey, service, peer);
        if (state != PEER_CONFIRMED) {
            states[peer] = state;
            survey->is_confirmed = false;
        }
    }
}

bool delivery_survey_step(struct delivery_survey *survey)
{
    const Stored__Submission *submission = survey->record->message;

    if (survey->awaited == submission->n_awaited)
        return false;
    const Stored__Submission__Awaited *awaited = submission->awaited[survey->awaited];
    ask_peers(survey, awaited,
              survey->service == 0 ? awaited->service
                                   : awaited->more_services[survey->service - 1]);
    if (survey->service++ == awaited->n_more_services) {
        survey->awaited++;
        survey->service = 0;
    }
    return true;
}

void delivery_survey_fini(struct delivery_survey *survey)
{
    record_release(survey->record);
    record_release(survey->progress);
    arena_fini(&survey->arena);
    *survey = (struct delivery_survey){ 0 };
}
