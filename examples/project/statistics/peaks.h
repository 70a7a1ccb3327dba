#pragma once

// Adds to `*peaks` how many samples are higher than both their neighbours.
void count_peaks(const int *samples, int count, int *peaks);
