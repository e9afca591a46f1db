// Adds two vectors on the GPU. If this fails, the machine is at fault and no release of torch is.
#include <cstdio>

__global__ void add(const int *left, const int *right, int *sum) {
    sum[threadIdx.x] = left[threadIdx.x] + right[threadIdx.x];
}

int main() {
    constexpr int size = 4;
    int host[3][size] = {{1, 2, 3, 4}, {10, 20, 30, 40}, {}};
    int *device = nullptr;
    cudaMalloc(&device, sizeof host);
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    add<<<1, size>>>(device, device + size, device + 2 * size);
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);

    const int *sum = host[2];
    std::printf("%d %d %d %d: %s\n", sum[0], sum[1], sum[2], sum[3],
                cudaGetErrorString(cudaGetLastError()));
    return sum[3] == 44 ? 0 : 1;
}
