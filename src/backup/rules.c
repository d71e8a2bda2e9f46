#include "backup/rules.h"

#include "auth/audit.h"
#include "auth/tokens.h"
#include "catalog/restore_rules.h"
#include "peerstream/enrolments.h"
#include "peerstream/restore_rule.h"

const struct restore_rule *const restore_rules[] = {
    &instance_restore_rule, &check_restore_rule,   &import_restore_rule,
    &node_restore_rule,     &peering_restore_rule, &enrolment_restore_rule,
    &token_restore_rule,    &audit_restore_rule,   NULL,
};

const struct restore_rule *restore_rule_of(struct bytes key)
{
    const uint8_t *slash = memchr(key.data, '/', key.len);
    struct bytes table = bytes_of(key.data, slash ? (size_t)(slash - key.data) : key.len);
    const struct restore_rule *const *rule = restore_rules;

    while (*rule != NULL && !bytes_equal(table, bytes_of_string((*rule)->table)))
        rule++;
    return *rule;
}
