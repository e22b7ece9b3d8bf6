// CUB's scan and histogram. Without a workspace, each reports the bytes that it needs.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_scan.cuh>

extern "C" int cumsum(void* workspace, size_t* bytes, const float* x, float* sums, int length) {
  return cub::DeviceScan::InclusiveSum(workspace, *bytes, x, sums, length);
}

extern "C" int bincount(void* workspace, size_t* bytes, const int* x, int* counts, int length, int bins) {
  return cub::DeviceHistogram::HistogramEven(workspace, *bytes, x, counts, bins + 1, 0, bins, length);
}
