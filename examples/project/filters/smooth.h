#pragma once

// Each output is the sum of the samples around it. Both pointers are to device or managed memory.
void smooth(const int *samples, int *sums, int count);
