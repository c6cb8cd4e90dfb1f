"""Random expressions as functions, so that one runs on both integers and formulas."""

from convspec import dims


def random_expression(rng, names, depth, products=False, scales=False):
    """`products` lets sizes multiply each other, and `scales` adds scales that a float does not hold exactly."""
    if depth == 0:
        index = rng.randrange(names)
        return lambda *values: values[index]
    a = random_expression(rng, names, depth - 1, products, scales)
    b = random_expression(rng, names, rng.randrange(depth), products, scales)
    k = rng.choice([-3, -2, -1, 2, 2, 2, 3, 4, 6])
    c = rng.randint(-9, 9)
    forms = [
        lambda *v: a(*v) + c,
        lambda *v: a(*v) * k + c,
        lambda *v: (a(*v) + c) // k,
        lambda *v: (a(*v) + c) // abs(k),
        lambda *v: a(*v) % k,
        lambda *v: a(*v) + b(*v),
        lambda *v: a(*v) - b(*v),
        lambda *v: dims.maximum(a(*v), b(*v) + c),
        lambda *v: dims.minimum(a(*v), c),
    ]
    if products:
        forms.append(lambda *v: a(*v) * b(*v))
    if scales:
        scale, bits = rng.choice([0.35, 0.9, 1.1, 1.4, 2.1]), rng.choice([32, 64])
        forms += [lambda *v: dims.scaled(a(*v) + c, scale, bits)] * 4
    return rng.choice(forms)


def random_condition(rng, names, products=False, scales=False):
    a, b = (random_expression(rng, names, rng.randint(0, 3), products, scales) for _ in range(2))
    c, modulus = rng.randint(-9, 30), rng.randint(2, 12)
    forms = [
        lambda *v: dims.equal(a(*v), b(*v) + c % 3),
        lambda *v: dims.equal(a(*v), c),
        lambda *v: dims.unequal(a(*v), b(*v)),
        lambda *v: dims.at_least(a(*v), b(*v) + c),
        lambda *v: dims.negated(dims.at_least(a(*v), c)),
        lambda *v: dims.divisible(a(*v), modulus),
        lambda *v: dims.any_of([dims.equal(a(*v), b(*v)), dims.equal(a(*v), 1)]),
    ]
    return rng.choice(forms)
