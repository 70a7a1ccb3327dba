__global__ void elsewhere() {}
void from_another_file() { elsewhere<<<1, 1>>>(); }
