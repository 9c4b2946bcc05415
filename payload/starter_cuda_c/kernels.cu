// Plain CUDA C kernels. This file stays on the ground; upmass.toml gives each kernel's signature.

__global__ void scale(float *x, float factor, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        x[i] *= factor;
    }
}
