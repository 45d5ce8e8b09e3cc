// The CUDA C++ peer: the frame loop, with a wait after each frame, in two forms.
// Arguments: wave|ripple, classic|tuned, side, frames, and a file for the last frame.
// Prints the frames a second of the best launch shape.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call)                                                   \
  if (cudaError_t status = (call)) {                                  \
    fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));   \
    exit(1);                                                          \
  }

constexpr float PI = 3.14159265f;

struct Wave {
  __device__ static float grey(int, int y, int side, float t) {
    return 255 * fabsf(sinf(4 * PI / side * y + t));
  }
};

struct Ripple {
  __device__ static float grey(int x, int y, int side, float t) {
    float dx = x - side / 2.f, dy = y - side / 2.f, d = sqrtf(dx * dx + dy * dy);
    return 128 + 127 * cosf(d / 10 - t / 7) / (d / 10 + 1);
  }
};

template <class Picture>
__device__ unsigned pixel(int x, int y, int side, float t) {
  return unsigned(Picture::grey(x, y, side, t)) * 0x010101u + 0xff000000u;
}

// As tutorials write it: a pixel at a time, in a grid-stride loop.
template <class Picture>
__global__ void classic(unsigned *image, int side, float t) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < side * side; i += gridDim.x * blockDim.x)
    image[i] = pixel<Picture>(i % side, i / side, side, t);
}

// Four pixels to a store and no integer division. The side must be a multiple of 4.
template <class Picture>
__global__ void tuned(unsigned *image, int side, float t) {
  int x = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (x >= side) return;
  for (int y = blockIdx.y * blockDim.y + threadIdx.y; y < side; y += gridDim.y * blockDim.y)
    *reinterpret_cast<uint4 *>(image + y * side + x) =
        make_uint4(pixel<Picture>(x, y, side, t), pixel<Picture>(x + 1, y, side, t),
                   pixel<Picture>(x + 2, y, side, t), pixel<Picture>(x + 3, y, side, t));
}

int main(int, char **argv) {
  bool is_wave = std::string(argv[1]) == "wave", is_tuned = std::string(argv[2]) == "tuned";
  int side = atoi(argv[3]), frames = atoi(argv[4]), sms;
  auto kernel = is_tuned ? (is_wave ? tuned<Wave> : tuned<Ripple>)
                         : (is_wave ? classic<Wave> : classic<Ripple>);
  CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  std::vector<std::pair<dim3, dim3>> shapes;
  for (int k : {1, 2, 4, 8}) {
    if (is_tuned) {
      shapes.push_back({dim3((side + 63) / 64, (side + 16 * k - 1) / (16 * k)), dim3(16, 16)});
      shapes.push_back({dim3((side + 255) / 256, (side + 4 * k - 1) / (4 * k)), dim3(64, 4)});
    } else {
      shapes.push_back({dim3(4 * k * sms), dim3(256)});
      shapes.push_back({dim3((side * side + 256 * k - 1) / (256 * k)), dim3(256)});
    }
  }
  std::vector<unsigned> host(size_t(side) * side);
  unsigned *image;
  cudaStream_t stream;
  CHECK(cudaMalloc(&image, 4 * host.size()));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

  auto fps = [&](const std::pair<dim3, dim3> &shape) {
    auto began = std::chrono::steady_clock::now();
    for (int frame = 0; frame < frames; frame++) {
      kernel<<<shape.first, shape.second, 0, stream>>>(image, side, frame * (2 * PI / 10000));
      CHECK(cudaGetLastError());
      CHECK(cudaStreamSynchronize(stream));
    }
    return frames / std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  };
  fps(shapes[0]);
  std::vector<double> rates;
  for (auto &shape : shapes) rates.push_back(fps(shape));
  // Timed anew, since the best of several tries is partly luck.
  printf("%f\n", fps(shapes[std::max_element(rates.begin(), rates.end()) - rates.begin()]));

  CHECK(cudaMemcpy(host.data(), image, 4 * host.size(), cudaMemcpyDeviceToHost));
  FILE *file = fopen(argv[5], "wb");
  fwrite(host.data(), 4, host.size(), file);
  return fclose(file);
}
