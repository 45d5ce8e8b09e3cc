// The gallery in CUDA C++, for -use_fast_math. The host works out what all pixels have in common,
// and passes it in `p`. Each picture has a kernel for 1 and for 4 pixels to a store.
struct Given {
  unsigned *out;
  const float *now, *before;
  const unsigned *colours;
  int width, height, turns;
  float p[12];
};

constexpr float PI = 3.14159265f, FAR = 60;

__device__ unsigned level(float v) { return unsigned(255 * __saturatef(v)); }
__device__ unsigned rgb(float r, float g, float b) {
  return level(r) | level(g) << 8 | level(b) << 16 | 0xff000000u;
}
__device__ float smooth(float v) { v = __saturatef(v); return v * v * (3 - 2 * v); }
__device__ unsigned mapped(const Given &g, float v, int count = 256) {
  return __ldg(g.colours + min(unsigned(v * count), count - 1u));
}
__device__ unsigned hsv(float h, float s, float v) {
  float k = 6 * (h - floorf(h)), grey = v - v * s, range = v * s;
  return rgb(grey + range * __saturatef(fabsf(k - 3) - 1), grey + range * __saturatef(2 - fabsf(k - 2)),
             grey + range * __saturatef(2 - fabsf(k - 4)));
}

__device__ unsigned ripple(const Given &g, float x, float y) {
  float dx = x - g.p[0], dy = y - g.p[1], d = sqrtf(dx * dx + dy * dy) * g.p[2];
  return unsigned(128 + 127 * cosf(d - g.p[3]) / (g.p[4] * d + 1)) * 0x010101u + 0xff000000u;
}

__device__ unsigned checkerboard(const Given &g, float x, float y) {
  float dx = x - g.p[0], dy = y - g.p[1], u = dx * g.p[2] - dy * g.p[3], v = dx * g.p[3] + dy * g.p[2];
  float lightness = sinf(PI * u) * sinf(PI * v) * g.p[4];
  return hsv(0.04f * (u + v) + g.p[5], g.p[6], 0.2f + 0.8f * smooth(lightness * (1 / 1.4f) + 0.5f));
}

__device__ unsigned escape(const Given &g, float zr, float zi, float cr, float ci) {
  float size;
  int turn = 0;
  auto has_left = [&] {
    float real = zr * zr + cr - zi * zi;
    zi = (zr + zr) * zi + ci, zr = real, size = zr * zr + zi * zi;
    return size > 256;
  };
  while (turn <= g.turns - 8) {
#pragma unroll
    for (int k = 0; k < 8; k++, turn++)
      if (has_left()) goto left;
  }
  for (; turn < g.turns; turn++)
    if (has_left()) goto left;
  return 0xff000000u;
left:
  float v = sqrtf(fabsf(turn + 4 - log2f(log2f(size)))) / 8;
  return mapped(g, v - floorf(v), 510);
}
__device__ unsigned mandelbrot(const Given &g, float x, float y) {
  return escape(g, 0, 0, g.p[0] + x * g.p[2], g.p[1] - y * g.p[2]);
}
__device__ unsigned julia(const Given &g, float x, float y) {
  return escape(g, g.p[0] + x * g.p[2], g.p[1] - y * g.p[2], g.p[3], g.p[4]);
}

__device__ unsigned newton(const Given &g, float x, float y) {
  float zr = g.p[0] + x * g.p[2], zi = g.p[1] - y * g.p[2];
  for (int turn = 0; turn < g.turns; turn++) {
    float ar = zr * zr - zi * zi, ai = 2 * zr * zi, inverse = 1 / (ar * ar + ai * ai);
    float sr = zr - ar * inverse, si = zi + ai * inverse;
    zr = zr - g.p[3] * sr + g.p[4] * si, zi = zi - g.p[3] * si - g.p[4] * sr;
    if (sr * sr + si * si < 1e-3f) return hsv(0.8f + 0.29f * zi, 0.6f, expf(-0.06f * turn));
  }
  return 0xff000000u;
}

struct V { float x, y, z; };
__device__ V operator+(V a, V b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ V operator-(V a, V b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ V operator*(float k, V a) { return {k * a.x, k * a.y, k * a.z}; }
__device__ float dot(V a, V b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
struct Ball { V centre; float radius; V paint; };
__device__ float distance_to(Ball ball, V origin, V ray) {
  V towards = ball.centre - origin;
  float along = dot(towards, ray), inside = ball.radius * ball.radius - dot(towards, towards) + along * along;
  return inside > 0 && along > 0 ? along - sqrtf(inside) : FAR;
}
__device__ unsigned spheres(const Given &g, float x, float y) {
  const Ball balls[] = {{{0, 1, 0}, 1, {.9f, .9f, .95f}}, {{-1.9f, .6f, -.6f}, .6f, {.95f, .2f, .15f}},
                        {{1.7f, .5f, -.9f}, .5f, {.1f, .45f, .95f}}, {{.5f, .7f, 2.1f}, .7f, {1, .75f, .1f}}};
  const V sun = {-.48f, .8f, -.36f}, haze = {.95f, .9f, .85f}, sky = {.25f, .5f, .9f};
  float across = x * g.p[2] + g.p[0], s = g.p[3], c = g.p[4], shine = g.p[6], share = 1;
  V origin = {6 * s, g.p[5], -6 * c}, light = {0, 0, 0};
  V ray = {across * c - 1.2f * s, g.p[1] - y * g.p[2], across * s + 1.2f * c};
  ray = rsqrtf(dot(ray, ray)) * ray;
  for (int bounce = 0; bounce < g.turns; bounce++) {
    float nearest = ray.y < 0 ? fminf(-origin.y / ray.y, FAR) : FAR;
    V at = origin + nearest * ray, normal = {0, 1, 0};
    float tile = sinf(PI * at.x) * sinf(PI * at.z) > 0 ? .9f : .35f;
    V colour = {tile, tile, tile};
#pragma unroll
    for (Ball ball : balls) {
      float distance = distance_to(ball, origin, ray);
      if (distance < nearest)
        nearest = distance, colour = ball.paint, normal = 1 / ball.radius * (origin + distance * ray - ball.centre);
    }
    if (nearest >= FAR) break;
    origin = origin + nearest * ray + 0.001f * normal;
    float shadow = FAR;
#pragma unroll
    for (Ball ball : balls) shadow = fminf(shadow, distance_to(ball, origin, sun));
    V lit = (0.3f + 0.7f * (shadow >= FAR) * fmaxf(dot(normal, sun), 0)) * colour;
    light = light + share * (1 - shine) * (lit + nearest / FAR * (haze - lit));
    ray = ray - 2 * dot(ray, normal) * normal, share *= shine;
  }
  light = light + share * (haze + __saturatef(2.5f * ray.y) * (sky - haze));
  return rgb(light.x, light.y, light.z);
}

// Each rule gets its cell's value, the sum of the four around it, and its value before.
__device__ float heat(const Given &g, float x, float y, float here, float around, float) {
  here += 0.25f * (around - 4 * here);
  float dx = x - g.p[0], dy = y - g.p[1], flame = smooth(1 - sqrtf(dx * dx + dy * dy) * g.p[2]);
  return (here + g.p[3] * flame * (1 - here)) * g.p[4];
}
__device__ float double_slit(const Given &g, float x, float y, float here, float around, float before) {
  float drag = 0.12f * smooth(1 - fminf(fminf(x, y), fminf(g.p[0] - x, g.p[1] - y)) / 60);
  here += (1 - drag) * (here - before) + 0.36f * (around - 4 * here);
  bool is_wall = fabsf(x - g.p[2]) < 3 && fabsf(fabsf(y - g.p[3]) - g.p[4]) > g.p[5];
  return is_wall ? 0 : here + (x == g.p[6] ? g.p[7] : 0);
}

#define EACH_ROW(run)                                                 \
  int x = run * (blockIdx.x * blockDim.x + threadIdx.x);              \
  if (x < g.width)                                                    \
    for (int y = blockIdx.y * blockDim.y + threadIdx.y; y < g.height; y += gridDim.y * blockDim.y)

// With 4 to a store, the width must be a multiple of 4.
#define PICTURE(f)                                                    \
  extern "C" __global__ void f##_1(Given g) {                         \
    EACH_ROW(1) g.out[y * g.width + x] = f(g, x, y);                  \
  }                                                                   \
  extern "C" __global__ void f##_4(Given g) {                         \
    EACH_ROW(4) *(uint4 *)(g.out + y * g.width + x) =                 \
        make_uint4(f(g, x, y), f(g, x + 1, y), f(g, x + 2, y), f(g, x + 3, y)); \
  }

#define RULE(f)                                                       \
  extern "C" __global__ void f##_4(Given g) {                         \
    EACH_ROW(4) {                                                     \
      auto four = [&](const float *plane, int row) { return __ldg((float4 *)(plane + row * g.width + x)); }; \
      float4 c = four(g.now, y), n = four(g.now, max(y - 1, 0)), s = four(g.now, min(y + 1, g.height - 1)); \
      float4 b = four(g.before, y);                                   \
      float w = __ldg(g.now + y * g.width + max(x - 1, 0));           \
      float e = __ldg(g.now + y * g.width + min(x + 4, g.width - 1)); \
      *(float4 *)(g.out + y * g.width + x) = make_float4(             \
          f(g, x, y, c.x, w + c.y + n.x + s.x, b.x), f(g, x + 1, y, c.y, c.x + c.z + n.y + s.y, b.y), \
          f(g, x + 2, y, c.z, c.y + c.w + n.z + s.z, b.z), f(g, x + 3, y, c.w, c.z + e + n.w + s.w, b.w)); \
    }                                                                 \
  }

PICTURE(ripple) PICTURE(checkerboard) PICTURE(mandelbrot) PICTURE(julia) PICTURE(newton) PICTURE(spheres)
RULE(heat) RULE(double_slit)
