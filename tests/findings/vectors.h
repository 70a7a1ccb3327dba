#pragma once

struct Vector { float x, y, z; };

__device__ inline void operator+=(Vector &a, Vector b) {
  a.x += b.x;
  a.y += b.y;
  a.z += b.z;
}
