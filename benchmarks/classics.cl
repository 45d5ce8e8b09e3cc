// The kernels of classics.py, with the same arithmetic, and with 32-bit indices.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define BLOCK 256
#define TILE 16

kernel void wave(global uchar *restrict image, double t, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    if (row < n && column < n) {
        uchar grey = 255 * fabs(sin(4 * M_PI * row / n + t));
        for (int channel = 0; channel < 3; channel++)
            image[4 * (row * n + column) + channel] = grey;
        image[4 * (row * n + column) + 3] = 255;
    }
}

kernel void reduction(global const float *restrict x, global float *restrict sums, int n) {
    local float partial[BLOCK];
    int t = get_local_id(0), i = get_global_id(0);
    partial[t] = i < n ? x[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        if (t < reach)
            partial[t] += partial[t + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0)
        sums[get_group_id(0)] = partial[0];
}

kernel void matmul(global const float *restrict a, global const float *restrict b,
                   global float *restrict c, int n) {
    local float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int column = get_global_id(0), row = get_global_id(1);
    int tx = get_local_id(0), ty = get_local_id(1);
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        tile_a[ty][tx] = a[row * n + start + tx];
        tile_b[ty][tx] = b[(start + ty) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            total += tile_a[ty][k] * tile_b[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = total;
}

kernel void saxpy(float a, global const float *restrict x, global const float *restrict y,
                  global float *restrict out, int n) {
    int i = get_global_id(0);
    if (i < n)
        out[i] = a * x[i] + y[i];
}

kernel void stencil(global const float *restrict u, global float *restrict out, int n) {
    int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
    if (0 < y && y < n - 1 && 0 < x && x < n - 1)
        out[i] = 0.25f * (u[i - n] + u[i + n] + u[i - 1] + u[i + 1]);
}

kernel void transpose(global const float *restrict a, global float *restrict out, int n) {
    local float tile[TILE][TILE + 1];
    int tx = get_local_id(0), ty = get_local_id(1);
    int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    tile[ty][tx] = a[(top + ty) * n + left + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + ty) * n + top + tx] = tile[tx][ty];
}

kernel void histogram(global const uchar *restrict x, global int *restrict counts, int n) {
    local int bins[BLOCK];
    int t = get_local_id(0);
    bins[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        atomic_add(&bins[x[i]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[t], bins[t]);
}

kernel void mandelbrot(global int *restrict steps, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    if (y < n && x < n) {
        double re = 3.0 * x / n - 2, im = 3.0 * y / n - 1.5, a = 0, b = 0;
        int count = 0;
        while (count < 100 && a * a + b * b < 4) {
            double next = a * a - b * b + re;
            b = 2 * a * b + im;
            a = next;
            count++;
        }
        steps[y * n + x] = count;
    }
}
