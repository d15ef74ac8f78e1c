#include "counter/libpfm.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

#include "base/error.h"

int libpfm_encode(const char *name, struct libpfm_encoding *encoding) {
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof request};
    int status = pfm_initialize();
    if (status == PFM_SUCCESS)
        status = pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (status != PFM_SUCCESS)
        return error_set(status == PFM_ERR_NOTFOUND ? ENOENT : EINVAL, "%s", pfm_strerror(status));
    *encoding = (struct libpfm_encoding){.type = attr.type,
                                         .config = attr.config,
                                         .config1 = attr.bp_addr, /* libpfm4's name for it */
                                         .config2 = attr.bp_len,
                                         .exclude_user = attr.exclude_user,
                                         .exclude_kernel = attr.exclude_kernel,
                                         .exclude_guest = attr.exclude_guest};
    return 0;
}

static void visit_event(int index, void (*visit)(const char *, void *), void *context) {
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    visit(event.name, context);
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t attribute = {.size = sizeof attribute};
        if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &attribute) != PFM_SUCCESS ||
            attribute.type != PFM_ATTR_UMASK)
            continue;
        char name[256];
        snprintf(name, sizeof name, "%s:%s", event.name, attribute.name);
        visit(name, context);
    }
}

void libpfm_each_name(void (*visit)(const char *name, void *context), void *context) {
    if (pfm_initialize() != PFM_SUCCESS)
        return;
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index))
            visit_event(index, visit, context);
    }
}
