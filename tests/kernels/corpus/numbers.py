"""Kernels that pin down arithmetic: the math module, integer rules, conversions and bit tricks."""

import cmath
import math
from fractions import Fraction

import numpy as np
from numba import cuda, float32, int8, int32, int64, uint8, uint32, uint64

from .case import Cases, blank

cases = Cases()
N = 66
LAUNCH = (2, 33)


@cuda.jit(device=True)
def store(row, values):
    for k in range(len(values)):
        row[k] = values[k]


def each(function):
    """A reference that applies `function` to Python numbers, for one row of `out` a thread."""

    def expect(*arguments):
        *inputs, out = arguments
        rows = [function(*row) for row in zip(*(x.tolist() for x in inputs), strict=True)]
        if out.dtype.kind in "iu":
            rows = np.array([[value % 2**64 for value in row] for row in rows], np.uint64)
        return {"out": np.array(rows).astype(out.dtype)}

    return expect


def by_name(names):
    return each(lambda *values: [getattr(math, name)(*values) for name in names.split()])


def declare_floats(dtype):
    @cases.close(
        LAUNCH,
        lambda r: (r.floats(N, 0.05, 0.95, dtype), blank((N, 24), dtype)),
        by_name(
            "sin cos tan asin acos atan sinh cosh tanh asinh atanh sqrt "
            "exp exp2 expm1 log log2 log10 log1p degrees erf erfc gamma lgamma"
        ),
        dtype,
    )
    @cuda.jit
    def math_of_one(x, out):
        i = cuda.grid(1)
        v, row = x[i], out[i]
        store(row[0:], (math.sin(v), math.cos(v), math.tan(v), math.asin(v)))
        store(row[4:], (math.acos(v), math.atan(v), math.sinh(v), math.cosh(v)))
        store(row[8:], (math.tanh(v), math.asinh(v), math.atanh(v), math.sqrt(v)))
        store(row[12:], (math.exp(v), math.exp2(v), math.expm1(v), math.log(v)))
        store(row[16:], (math.log2(v), math.log10(v), math.log1p(v), math.degrees(v)))
        store(row[20:], (math.erf(v), math.erfc(v), math.gamma(v), math.lgamma(v)))

    @cases.close(
        LAUNCH,
        lambda r: (r.floats(N, 1, 9, dtype), r.floats(N, -3, 3, dtype), blank((N, 6), dtype)),
        by_name("atan2 hypot pow copysign fmod remainder"),
        dtype,
    )
    @cuda.jit
    def math_of_two(x, y, out):
        i = cuda.grid(1)
        a, b = x[i], y[i]
        store(out[i], (math.atan2(a, b), math.hypot(a, b), math.pow(a, b)))
        store(out[i, 3:], (math.copysign(a, b), math.fmod(a, b), math.remainder(a, b)))

    @cases.close(
        LAUNCH,
        lambda r: (r.floats(N, 1, 4, dtype), r.ints(N, -3, 4), blank((N, 7), dtype)),
        each(lambda v, n: (v**2, v**n, v**0.5, 2.0**v, -math.cbrt(v), math.acosh(v), v * 2**n)),
        dtype,
    )
    @cuda.jit
    def powers(x, n, out):
        i = cuda.grid(1)
        out[i, 0] = x[i] ** 2
        out[i, 1] = pow(x[i], n[i])
        out[i, 2] = x[i] ** 0.5
        out[i, 3] = 2.0 ** x[i]
        out[i, 4] = cuda.cbrt(-x[i])
        out[i, 5] = math.acosh(x[i])
        out[i, 6] = math.ldexp(x[i], n[i])

    # Quarters include the ties. On a GPU, floor returns a float, so 1e30 survives it.
    @cases.exact(
        LAUNCH,
        lambda r: (
            np.append(np.arange(-32, 32) / 4, [1e30, -1e30]).astype(dtype),
            blank((N, 5), dtype),
        ),
        each(
            lambda v: (
                [float(f(v)) for f in (math.floor, math.ceil, math.trunc, abs)]
                + [round(min(max(v, -7), 7))]
            )
        ),
        dtype,
    )
    @cuda.jit
    def rounding(x, out):
        i = cuda.grid(1)
        v = x[i]
        store(out[i], (math.floor(v), math.ceil(v), math.trunc(v), math.fabs(v)))
        out[i, 4] = round(min(max(v, -7), 7))

    # What is left is the product's rounding error, which an unfused multiply and add loses.
    @cases.exact(
        LAUNCH,
        lambda r: (r.floats(N, 1, 2, dtype), r.floats(N, 1, 2, dtype), blank((N, 1), dtype)),
        each(lambda a, b: [float(Fraction(a) * Fraction(b) - Fraction(float(dtype(a * b))))]),
        dtype,
    )
    @cuda.jit
    def fused_multiply_add(x, y, out):
        i = cuda.grid(1)
        out[i, 0] = cuda.fma(x[i], y[i], -(x[i] * y[i]))


declare_floats(np.float32)
declare_floats(np.float64)


@cases.exact(
    (1, 6),
    lambda r: (np.float32([0, -1.5, np.inf, -np.inf, np.nan, 1e-42]), blank((6, 5), np.bool_)),
    each(lambda v: (math.isnan(v), math.isinf(v), math.isfinite(v), v > 0, v != v)),
)
@cuda.jit
def special_values(x, out):
    i = cuda.grid(1)
    v = x[i]
    store(out[i], (math.isnan(v), math.isinf(v), math.isfinite(v), v > 0, v != v))


# The product is rounded to float32 only where both factors are float32.
@cases.exact(
    LAUNCH,
    lambda r: (r.floats(N), blank((N, 3), np.float64)),
    each(lambda v: (v * 0.1, np.float32(v) * np.float32(0.1), np.float32(v) / np.float32(3))),
)
@cuda.jit
def float32_stays_float32(x, out):
    i = cuda.grid(1)
    out[i, 0] = x[i] * 0.1
    out[i, 1] = x[i] * float32(0.1)
    out[i, 2] = x[i] / float32(3)


def declare_division(dtype, unit):
    def make(r):
        divisors = r.ints(N, 1, 9) * r.rng.choice([-1, 1], N)
        return (r.ints(N) * unit).astype(dtype), divisors.astype(dtype), blank((N, 4), dtype)

    @cases.exact(LAUNCH, make, each(lambda a, b: (a // b, a % b, *divmod(a, b))), dtype)
    @cuda.jit
    def floor_division(x, y, out):
        i = cuda.grid(1)
        out[i, 0] = x[i] // y[i]
        out[i, 1] = x[i] % y[i]
        out[i, 2], out[i, 3] = divmod(x[i], y[i])


declare_division(np.int32, 1)
declare_division(np.int64, np.int64(3**30))
declare_division(np.float64, 0.25)


def declare_width(dtype):
    def make(r):
        # Signed overflow of 64 bits is undefined; narrower types are widened first.
        spare = 33 if dtype is np.int64 else 0
        return r.bits(N, dtype) >> spare, r.bits(N, dtype) >> spare, blank((N, 9), dtype)

    @cases.exact(
        LAUNCH,
        make,
        each(lambda a, b: (a + b, a - b, a * b, a & b, a | b, a ^ b, ~a, min(a, b), int(a < b))),
        dtype,
    )
    @cuda.jit
    def integers(x, y, out):
        i = cuda.grid(1)
        a, b = x[i], y[i]
        store(out[i], (a + b, a - b, a * b))
        store(out[i, 3:], (a & b, a | b, a ^ b))
        out[i, 6] = ~a
        out[i, 7] = min(a, b)
        out[i, 8] = a < b


for width in (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64):
    declare_width(width)


@cases.exact(
    LAUNCH,
    lambda r: (r.ints(N), r.ints(N), r.ints(N, 0, 6), blank((N, 6), np.int64)),
    each(lambda a, b, n: (abs(a), max(a, b, n), min(a, b, n), a**2, a**n, a if a > b else -b)),
)
@cuda.jit
def integer_builtins(x, y, n, out):
    i = cuda.grid(1)
    a, b = int64(x[i]), int64(y[i])
    store(out[i], (abs(a), max(a, b, n[i]), min(a, b, n[i]), a**2, a ** n[i]))
    out[i, 5] = cuda.selp(a > b, a, -b)


@cases.exact(
    LAUNCH,
    lambda r: (
        r.bits(N, np.int32),
        r.bits(N, np.uint32),
        r.ints(N, 1, 32),
        blank((N, 4), np.int64),
    ),
    each(lambda a, u, n: (a >> n, a << n, u >> n, (u << n | u >> (32 - n)) % 2**32)),
)
@cuda.jit
def shifts(x, u, n, out):
    i = cuda.grid(1)
    out[i, 0] = x[i] >> n[i]
    out[i, 1] = x[i] << n[i]
    out[i, 2] = u[i] >> n[i]
    out[i, 3] = uint32(u[i] << n[i] | u[i] >> (32 - n[i]))


@cases.exact(
    LAUNCH,
    lambda r: (r.bits(N, np.uint32), r.bits(N, np.uint64), blank((N, 3), np.uint64)),
    each(lambda a, b: ((a * 69069 + 1) % 2**32, (b ^ b >> 31) * 0xD1342543DE82EF95, b // 10)),
)
@cuda.jit
def unsigned_wrap_around(x, y, out):
    i = cuda.grid(1)
    out[i, 0] = uint32(x[i] * uint32(69069) + uint32(1))
    out[i, 1] = (y[i] ^ y[i] >> uint64(31)) * uint64(0xD1342543DE82EF95)
    out[i, 2] = y[i] // uint64(10)


@cases.exact(
    LAUNCH,
    lambda r: (r.floats(N, -999, 999, np.float64), r.bits(N, np.int32), blank((N, 8), np.float64)),
    each(
        lambda v, n: (
            *(int(v), int(v), np.float32(v), np.float32(n)),
            *((n + 128) % 256 - 128, n % 256, n % 2**32, n / 7),
        )
    ),
)
@cuda.jit
def conversions(x, n, out):
    i = cuda.grid(1)
    out[i, 0] = int(x[i])
    out[i, 1] = int32(x[i])
    out[i, 2] = float32(x[i])
    out[i, 3] = np.float32(n[i])
    out[i, 4] = int8(n[i])
    out[i, 5] = uint8(n[i])
    out[i, 6] = uint32(n[i])
    out[i, 7] = n[i] / 7


@cases.exact(
    LAUNCH,
    lambda r: (r.ints(N) > 0, r.ints(N) > 0, blank((N, 5), np.bool_)),
    each(lambda p, q: (p and q, p or q, not p, p ^ q, p + q == 2)),
)
@cuda.jit
def booleans(p, q, out):
    i = cuda.grid(1)
    store(out[i], (p[i] and q[i], p[i] or q[i], not p[i], p[i] ^ q[i], p[i] + q[i] == 2))


def declare_complex(dtype):
    def make(r):
        z, w = (r.floats(N, 0.5, 2) + 1j * r.floats(N) for _ in range(2))
        return z.astype(dtype), w.astype(dtype), blank((N, 6), dtype)

    @cases.close(
        LAUNCH,
        make,
        each(lambda a, b: (a * b, a / b, a.conjugate() - b, abs(a), a.imag * 1j, cmath.exp(a))),
        dtype,
    )
    @cuda.jit
    def complex_numbers(z, w, out):
        i = cuda.grid(1)
        a, b = z[i], w[i]
        store(out[i], (a * b, a / b, a.conjugate() - b))
        out[i, 3] = abs(a)
        out[i, 4] = complex(0, a.imag)
        out[i, 5] = cmath.exp(a)


declare_complex(np.complex64)
declare_complex(np.complex128)


def declare_bits(dtype):
    size = np.iinfo(dtype).bits

    def make(r):
        x = r.bits(N, dtype) >> r.ints(N, 0, size, dtype)
        x[:4] = 0, 1, 2 ** (size - 1), 2**size - 1
        return x, blank((N, 4), dtype)

    def counted(v):
        mirrored = int(f"{v:0{size}b}"[::-1], 2)
        return v.bit_count(), size - v.bit_length(), (v & -v).bit_length(), mirrored

    @cases.exact(LAUNCH, make, each(counted), dtype)
    @cuda.jit
    def bit_counts(x, out):
        i = cuda.grid(1)
        out[i, 0] = cuda.popc(x[i])
        out[i, 1] = cuda.clz(x[i])
        out[i, 2] = cuda.ffs(x[i])
        out[i, 3] = cuda.brev(x[i])


declare_bits(np.uint32)
declare_bits(np.uint64)
