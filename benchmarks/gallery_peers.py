"""The gallery in the Python that Taichi and Warp have in common."""

# ruff: noqa: UP018, RUF046  (to Warp, float(0) is a variable and 0.0 a constant)
PI, FAR = 3.14159265, 60.0


def formulas(m, func, Steady, Colours, Plane):
    """`m` has the library's mathematics, and `func` compiles. `p` is as in gallery.cu."""
    vec3, uint32 = m.vec3, m.uint32

    @func
    def level(v: float):
        return uint32(255.0 * m.clamp(v, 0.0, 1.0))

    @func
    def rgb(c: vec3):
        return (
            level(c[0])
            | level(c[1]) << uint32(8)
            | level(c[2]) << uint32(16)
            | uint32(255) << uint32(24)
        )

    @func
    def smooth(v: float):
        share = m.clamp(v, 0.0, 1.0)
        return share * share * (3.0 - 2.0 * share)

    @func
    def hsv(h: float, s: float, v: float):
        k = 6.0 * (h - m.floor(h))
        red, green, blue = m.abs(k - 3.0) - 1.0, 2.0 - m.abs(k - 2.0), 2.0 - m.abs(k - 4.0)
        pure = vec3(m.clamp(red, 0.0, 1.0), m.clamp(green, 0.0, 1.0), m.clamp(blue, 0.0, 1.0))
        return rgb(vec3(v - v * s) + v * s * pure)

    @func
    def ripple(x: float, y: float, turns: int, p: Steady, colours: Colours):
        d = m.sqrt((x - p[0]) * (x - p[0]) + (y - p[1]) * (y - p[1])) * p[2]
        grey = uint32(128.0 + 127.0 * m.cos(d - p[3]) / (p[4] * d + 1.0))
        return grey * uint32(0x010101) | uint32(255) << uint32(24)

    @func
    def checkerboard(x: float, y: float, turns: int, p: Steady, colours: Colours):
        u, v = (x - p[0]) * p[2] - (y - p[1]) * p[3], (x - p[0]) * p[3] + (y - p[1]) * p[2]
        lightness = m.sin(PI * u) * m.sin(PI * v) * p[4]
        return hsv(0.04 * (u + v) + p[5], p[6], 0.2 + 0.8 * smooth(lightness / 1.4 + 0.5))

    @func
    def escape(x: float, y: float, cr: float, ci: float, turns: int, colours: Colours):
        zr, zi, turn, size = float(x), float(y), int(0), float(0.0)
        while turn < turns and size <= 256.0:
            real = zr * zr - zi * zi + cr
            zi = 2.0 * zr * zi + ci
            zr = real
            size = zr * zr + zi * zi
            turn += 1
        colour = uint32(255) << uint32(24)
        if size > 256.0:
            v = m.sqrt(m.abs(float(turn + 3) - m.log2(m.log2(size)))) / 8.0
            colour = colours[m.min(int(510.0 * (v - m.floor(v))), 509)]
        return colour

    @func
    def mandelbrot(x: float, y: float, turns: int, p: Steady, colours: Colours):
        return escape(0.0, 0.0, p[0] + x * p[2], p[1] - y * p[2], turns, colours)

    @func
    def julia(x: float, y: float, turns: int, p: Steady, colours: Colours):
        return escape(p[0] + x * p[2], p[1] - y * p[2], p[3], p[4], turns, colours)

    @func
    def newton(x: float, y: float, turns: int, p: Steady, colours: Colours):
        zr, zi, turn, size = p[0] + x * p[2], p[1] - y * p[2], int(0), float(1.0)
        while turn < turns and size >= 1e-3:
            ar, ai = zr * zr - zi * zi, 2.0 * zr * zi
            inverse = 1.0 / (ar * ar + ai * ai)
            sr, si = zr - ar * inverse, zi + ai * inverse
            zr = zr - p[3] * sr + p[4] * si
            zi = zi - p[3] * si - p[4] * sr
            size = sr * sr + si * si
            turn += 1
        colour = uint32(255) << uint32(24)
        if size < 1e-3:
            colour = hsv(0.8 + 0.29 * zi, 0.6, m.exp(-0.06 * float(turn - 1)))
        return colour

    @func
    def distance_to(centre: vec3, radius: float, origin: vec3, ray: vec3):
        towards, distance = centre - origin, float(FAR)
        along = m.dot(towards, ray)
        inside = radius * radius - m.dot(towards, towards) + along * along
        if inside > 0.0 and along > 0.0:
            distance = along - m.sqrt(inside)
        return distance

    @func
    def spheres(x: float, y: float, turns: int, p: Steady, colours: Colours):
        a, b, c, d = (
            vec3(0.0, 1.0, 0.0),
            vec3(-1.9, 0.6, -0.6),
            vec3(1.7, 0.5, -0.9),
            vec3(0.5, 0.7, 2.1),
        )
        sun, haze, sky = vec3(-0.48, 0.8, -0.36), vec3(0.95, 0.9, 0.85), vec3(0.25, 0.5, 0.9)
        across, origin = x * p[2] + p[0], vec3(6.0 * p[3], p[5], -6.0 * p[4])
        ray = m.normalize(
            vec3(across * p[4] - 1.2 * p[3], p[1] - y * p[2], across * p[3] + 1.2 * p[4])
        )
        light, share = vec3(0.0), float(1.0)
        for _ in range(turns):
            floor = float(FAR)
            if ray[1] < 0.0:
                floor = -origin[1] / ray[1]
            to_a, to_b = distance_to(a, 1.0, origin, ray), distance_to(b, 0.6, origin, ray)
            to_c, to_d = distance_to(c, 0.5, origin, ray), distance_to(d, 0.7, origin, ray)
            nearest = m.min(floor, m.min(m.min(to_a, to_b), m.min(to_c, to_d)))
            if nearest >= FAR:
                break
            origin += nearest * ray
            normal, colour = vec3(0.0, 1.0, 0.0), vec3(0.35)
            if nearest == to_a:
                normal, colour = origin - a, vec3(0.9, 0.9, 0.95)
            elif nearest == to_b:
                normal, colour = (origin - b) / 0.6, vec3(0.95, 0.2, 0.15)
            elif nearest == to_c:
                normal, colour = (origin - c) / 0.5, vec3(0.1, 0.45, 0.95)
            elif nearest == to_d:
                normal, colour = (origin - d) / 0.7, vec3(1.0, 0.75, 0.1)
            elif m.sin(PI * origin[0]) * m.sin(PI * origin[2]) > 0.0:
                colour = vec3(0.9)
            origin += 0.001 * normal
            to_a, to_b = distance_to(a, 1.0, origin, sun), distance_to(b, 0.6, origin, sun)
            to_c, to_d = distance_to(c, 0.5, origin, sun), distance_to(d, 0.7, origin, sun)
            lit = 0.3 * colour
            if m.min(m.min(to_a, to_b), m.min(to_c, to_d)) >= FAR:
                lit += 0.7 * m.max(m.dot(normal, sun), 0.0) * colour
            light += share * (1.0 - p[6]) * (lit + nearest / FAR * (haze - lit))
            ray -= 2.0 * m.dot(ray, normal) * normal
            share *= p[6]
        return rgb(light + share * (haze + m.clamp(2.5 * ray[1], 0.0, 1.0) * (sky - haze)))

    @func
    def laplacian(x: int, y: int, now: Plane):
        across = now[y, m.max(x - 1, 0)] + now[y, m.min(x + 1, now.shape[1] - 1)]
        return (
            across
            + now[m.max(y - 1, 0), x]
            + now[m.min(y + 1, now.shape[0] - 1), x]
            - 4.0 * now[y, x]
        )

    @func
    def heat(x: int, y: int, p: Steady, now: Plane, before: Plane):
        here, dx, dy = now[y, x] + 0.25 * laplacian(x, y, now), float(x) - p[0], float(y) - p[1]
        return (here + p[3] * smooth(1.0 - m.sqrt(dx * dx + dy * dy) * p[2]) * (1.0 - here)) * p[4]

    @func
    def double_slit(x: int, y: int, p: Steady, now: Plane, before: Plane):
        u, v = float(x), float(y)
        drag = 0.12 * smooth(1.0 - m.min(m.min(u, v), m.min(p[0] - u, p[1] - v)) / 60.0)
        here = now[y, x] + (1.0 - drag) * (now[y, x] - before[y, x]) + 0.36 * laplacian(x, y, now)
        if u == p[6]:
            here += p[7]
        if m.abs(u - p[2]) < 3.0 and m.abs(m.abs(v - p[3]) - p[4]) > p[5]:
            here = 0.0
        return here

    return locals()
