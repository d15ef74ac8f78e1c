#include "record/events/observer.h"

#include "base/error.h"

int observer_note_event(const struct thread *thread, const struct tracefmt_event *event) {
    const struct record_observer *observer = thread->recorder->options->observer;
    if (!observer)
        return 0;
    if (event->kind == TRACEFMT_EVENT_START)
        return observer->started(observer->context, thread->id, thread->process->id, 0);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_SPAWN)
            TRY(observer->started(observer->context, (pid_t)effect->spawn.task,
                                  (pid_t)effect->spawn.process, thread->process->id));
        else if (effect->kind == TRACEFMT_EFFECT_IMAGE)
            observer->execed(observer->context, (pid_t)event->task, (pid_t)effect->image.task);
    }
    if (event->kind == TRACEFMT_EVENT_EXIT)
        observer->ended(observer->context, thread->id, thread->logged_ticks);
    return 0;
}

void observer_note_time(const struct recorder *recorder) {
    const struct record_observer *observer = recorder->options->observer;
    if (observer)
        observer->time_passed(observer->context);
}
