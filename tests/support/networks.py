"""Small specs for tests, and random branching ones with their sizes worked out by plain arithmetic."""

import json

import convspec


def spec(layers, shape=(1, 2, "H"), **top):
    return convspec.loads(json.dumps({"convspec": 1, "input": shape, "layers": layers, **top}, indent=1))


def conv(kernel, rank=1, **options):
    return {"type": f"conv{rank}d", "filters": 2, "kernel": kernel, **options}


def random_branching(rng):
    """A 1-D network that goes down and comes back up, merging with what it passed on the way."""
    layers, skips = [], []

    def add(layer):
        layers.append({"name": f"l{len(layers)}", **layer})
        return layers[-1]["name"]

    for _ in range(rng.randint(1, 3)):
        kernel = rng.choice([1, 3, 3, 4])
        skips.append(
            (add(conv(kernel, padding=rng.choice([0, kernel // 2, kernel // 2]))), stride := rng.choice([2, 2, 3]))
        )
        if rng.random() < 0.5:
            add({"type": "max_pool1d", "kernel": stride, "stride": stride, "ceil_mode": rng.random() < 0.4})
        else:
            add(conv(3, stride=stride, padding=rng.randint(0, 1)))
    for skip, stride in reversed(skips):
        if rng.random() < 0.5:
            grown = add({"type": "upsample", "scale": stride})
        else:
            grown = add(
                {"type": "conv_transpose1d", "filters": 2, "kernel": stride + rng.randint(0, 2), "stride": stride}
            )
        if rng.random() < 0.3:
            skip = add({"type": "crop", "from": skip, "like": grown})
        add({"type": rng.choice(["add", "concat"]), "from": [skip, grown]})
        add(conv(1))
    return layers


def length_after(layers, n):
    """The output's length for an input of `n`, or None if the network does not run."""
    lengths = {"prev": n}
    for layer in layers:
        sources = layer.get("from", "prev")
        n, *others = [lengths[name] for name in ([sources] if isinstance(sources, str) else sources)]
        k, s, p = layer.get("kernel"), layer.get("stride", 1), layer.get("padding", 0)
        match layer["type"]:
            case "conv1d":
                n = len(range(0, n + 2 * p - k + 1, s))
            case "max_pool1d":
                n = len(range(0, n if layer["ceil_mode"] else n - k + 1, s))
            case "conv_transpose1d":
                n = range(0, n * s, s)[-1] + k
            case "upsample":
                n *= layer["scale"]
            case "crop":
                n = lengths[layer["like"]] if lengths[layer["like"]] <= n else 0
            case "concat":
                n = n if n == others[0] else 0
            case "add":
                n = max(n, *others) if others[0] in (n, 1) or n == 1 else 0
        if n < 1:
            return None
        lengths["prev"] = lengths[layer["name"]] = n
    return n
