// flags: -lcurand
// cuRAND's generators, over calls of every kind that end anywhere in a round of their subsequences.
#include <curand.h>

#include "operands.h"

// Normal numbers come from approximate functions, so only a few are shown, and to a few places.
template <class T> void sample(const char *what, int status, const Buffer<T> &numbers) {
  const std::vector<T> values = numbers.read();
  printf("%s: %d %.3f %.3f %.3f\n", what, status, values[0], values[values.size() / 2], values.back());
}

void draw(curandGenerator_t generator, size_t count) {
  Buffer<unsigned> bits(count);
  Buffer<float> singles(count);
  Buffer<double> doubles(count);
  curandGenerate(generator, bits, count), bits.show("bits");
  curandGenerateUniform(generator, singles, count), singles.show("uniform");
  curandGenerateUniformDouble(generator, doubles, count), doubles.show("uniform double");
  sample("normal", curandGenerateNormal(generator, singles, count, 1, 2), singles);
  sample("normal double", curandGenerateNormalDouble(generator, doubles, count, -1, 3), doubles);
  sample("log-normal", curandGenerateLogNormal(generator, singles, count, 0.5f, 0.25f), singles);
  sample("log-normal double", curandGenerateLogNormalDouble(generator, doubles, count, 0.5, 0.25), doubles);
}

int main() {
  curandGenerator_t generator;
  for (auto type : {CURAND_RNG_PSEUDO_DEFAULT, CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_PSEUDO_PHILOX4_32_10}) {
    printf("generator %d\n", type);
    curandCreateGenerator(&generator, type);
    draw(generator, 10);
    curandSetPseudoRandomGeneratorSeed(generator, 0x123456789abcdef);
    for (size_t count : {7, 9002, 300001, 6}) draw(generator, count);
    curandSetGeneratorOffset(generator, 5000000007);
    draw(generator, 90002);
    curandGenerateSeeds(generator);
    draw(generator, 2);
    STATUS(curandSetGeneratorOrdering(generator, CURAND_ORDERING_PSEUDO_LEGACY));
    draw(generator, 5000);
    STATUS(curandSetGeneratorOrdering(generator, CURAND_ORDERING_QUASI_DEFAULT));
    STATUS(curandSetQuasiRandomGeneratorDimensions(generator, 2));
    STATUS(curandGenerateLongLong(generator, Buffer<unsigned long long>(2), 2));
    STATUS(curandDestroyGenerator(generator));

    unsigned host[3];
    curandCreateGeneratorHost(&generator, type);
    curandSetPseudoRandomGeneratorSeed(generator, 7), curandGenerate(generator, host, 3);
    printf("on the host: %08x %08x\n", host[0], host[2]);
    curandDestroyGenerator(generator);
  }
  STATUS(curandCreateGenerator(&generator, curandRngType(5)));
  STATUS(curandGenerate(nullptr, nullptr, 0));
}
