#include "snapshot/thinning.h"

#include <math.h>

#include "base/clock.h"

/* A harmless gap is a quarter of its distance from where people look first, within these. */
#define LEAST_GAP_NS (0.5 * NS_PER_SECOND)
#define MOST_GAP_NS (6.0 * NS_PER_SECOND)
#define GAP_PER_DISTANCE 0.25

/* What a family is taken to run after its last snapshot. */
#define TAIL_NS (1.0 * NS_PER_SECOND)

void thinning_add(struct thinning *thinning, struct kept_snapshot snapshot) {
    size_t index = vec_count_leading(item, &thinning->kept, item->series <= snapshot.series);
    *vec_make_room(&thinning->kept, index, 1) = snapshot;
}

void thinning_note_crash(struct thinning *thinning, uint64_t series, uint64_t now_ns) {
    vec_each (kept, &thinning->kept)
        if (kept->series == series && !kept->crash_ns)
            kept->crash_ns = now_ns;
}

/* The gap that it would leave, in harmless gaps. */
static double harm_of_losing(const struct thinning *thinning, size_t index, uint64_t now_ns) {
    const struct kept_snapshot *kept = &thinning->kept.items[index];
    bool has_earlier = index > 0 && kept[-1].series == kept->series;
    bool has_later = index + 1 < thinning->kept.count && kept[1].series == kept->series;
    double gap = (has_later ? (double)kept[1].replay_ns : (double)kept->replay_ns + TAIL_NS) -
                 (has_earlier ? (double)kept[-1].replay_ns : 0);
    double distance = (double)((kept->crash_ns ?: now_ns) - kept->taken_ns);
    return gap / fmin(fmax(distance * GAP_PER_DISTANCE, LEAST_GAP_NS), MOST_GAP_NS);
}

bool thinning_take(struct thinning *thinning, uint64_t now_ns, bool is_short,
                   struct kept_snapshot *taken) {
    size_t best = SIZE_MAX;
    double least = is_short ? INFINITY : 1;
    for (size_t i = 0; i < thinning->kept.count; i++) {
        double harm = harm_of_losing(thinning, i, now_ns);
        if (harm < least && thinning->kept.items[i].taken_ns != now_ns) {
            least = harm;
            best = i;
        }
    }
    if (best == SIZE_MAX)
        return false;
    *taken = thinning->kept.items[best];
    vec_remove(&thinning->kept, best, 1);
    return true;
}
