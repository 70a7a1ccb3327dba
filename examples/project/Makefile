# The project of CMakeLists.txt, for those who build with Make.
NVCCFLAGS = -O2 -arch=sm_90 -Ifilters -Istatistics -DRADIUS=2

test: test_smooth test_peaks
	./test_smooth
	./test_peaks

test_smooth: tests/smooth.cu filters/smooth.cu
	nvcc $(NVCCFLAGS) $^ -o $@

test_peaks: tests/peaks.cu statistics/peaks.cu
	nvcc $(NVCCFLAGS) $^ -o $@

.PHONY: test
