__constant__ float taps[2];

__global__ void weigh(float *x, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= taps[i % 2];
}
