#include "frame.h"

void tf_landmarks_add(struct tf_landmarks *landmarks, struct tf_frame_place place) {
    if (landmarks->frames++ != landmarks->count << landmarks->shift)
        return;
    if (landmarks->count == TF_LANDMARKS_MAX) {
        landmarks->count /= 2;
        landmarks->shift++;
        for (size_t i = 0; i < landmarks->count; i++)
            landmarks->places[i] = landmarks->places[2 * i];
    }
    landmarks->places[landmarks->count++] = place;
}
