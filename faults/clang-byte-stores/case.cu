using s8 = signed char;
using u8 = unsigned char;

struct alignas(16) Row {
  s8 m34;
  s8 m30;
  u8 m24;
  s8 m26;
  s8 m27;
  s8 m28;
};

extern "C" __global__ void reduced(Row *rows) {
  Row &row = rows[threadIdx.x];
  u8 v4 = u8(0);
  s8 v17 = row.m34;
  s8 v16 = row.m30;
  s8 v20 = s8(0);
  row.m24 = v4;
  row.m26 = v17;
  row.m27 = v16;
  row.m28 = v20;
}
