// Vector addition as CUDA tutorials write it: a kernel, and a main() that launches it.
// nvcc builds the whole program. upmass compiles the kernel and leaves out the host code.

#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>

#include <vector>

__global__ void vectorAdd(const float *a, const float *b, float *sum, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        sum[i] = a[i] + b[i];
    }
}

static float *toDevice(const std::vector<float> &values) {
    float *copy = nullptr;
    cudaMalloc(&copy, values.size() * sizeof(float));
    cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
    return copy;
}

int main() {
    const int count = 50000, threads = 256;
    std::vector<float> a(count), b(count), sum(count);
    for (int i = 0; i < count; i++) {
        a[i] = i;
        b[i] = 0.5f * i;
    }

    float *sumOnDevice = toDevice(sum);
    vectorAdd<<<(count + threads - 1) / threads, threads>>>(toDevice(a), toDevice(b), sumOnDevice, count);
    cudaMemcpy(sum.data(), sumOnDevice, count * sizeof(float), cudaMemcpyDeviceToHost);

    int wrong = 0;
    for (int i = 0; i < count; i++) {
        wrong += sum[i] != a[i] + b[i];
    }
    printf("%d of %d sums are wrong\n", wrong, count);
    return wrong != 0;
}
