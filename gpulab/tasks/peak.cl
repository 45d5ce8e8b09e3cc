// The task that rates a device which only OpenCL offers. It mirrors the kernel in ratings.py.
kernel void multiply_and_add(global float *out, int turns) {
    float x = out[get_global_id(0)];
    float8 chains = x * (float8)(1, 2, 3, 4, 5, 6, 7, 8);
    for (int turn = 0; turn < 16 * turns; turn++)
        chains = chains * x + x;
    out[get_global_id(0)] = dot(chains.lo + chains.hi, (float4)(1));
}
