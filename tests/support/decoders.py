"""Small decoders in the styles that exporters write, and the loops that drive them."""

import numpy as np

import onemil
from support import ENGINE, cpu_session, parse, random

WORDS, HEADS, SHARED, WIDTH = 50, 4, 2, 16
HIDDEN = HEADS * WIDTH


def weights(**shapes):
    return {name: random(*shape, seed=seed) / 3 for seed, (name, shape) in enumerate(shapes.items())}


# T5's buckets of distances. That of 0 passes through the cast of an infinity.
BUCKETS = """distance = Max(age, zero)  real = Cast<to = 1>(distance)  log = Log(real)  coarse = Cast<to = 7>(log)
    far = Add(coarse, one)  is_near = Less(distance, two)  bucket = Where(is_near, distance, far)"""


def decoder(
    *, window=0, alibi=False, buckets=False, causal=True, tied=False, keys_last=False, positions=64, words=WORDS
):
    """One layer with grouped heads. Its names say nothing, and it takes its positions from the length of its cache."""
    constants = weights(
        table=(words, HIDDEN),
        places=(positions, HIDDEN),
        wq=(HIDDEN, HIDDEN),
        wk=(HIDDEN, SHARED * WIDTH),
        wv=(HIDDEN, SHARED * WIDTH),
        head=(HIDDEN, words),
    )
    if tied:
        constants["head"] = np.ascontiguousarray(constants["table"].T)
    keys = f"{WIDTH},past" if keys_last else f"past,{WIDTH}"
    turn = "Transpose<perm = [0,1,3,2]>"
    joined = (
        f"kt = {turn}(k)  a_out = Concat<axis = 3>(a, kt)  keys = {turn}(a_out)"
        if keys_last
        else "a_out = Concat<axis = 2>(a, k)  keys = Identity(a_out)"
    )
    return parse(
        f"""(int64[b,n] words, float[b,{SHARED},{keys}] a, float[b,{SHARED},past,{WIDTH}] z)
        => (logits, a_out, z_out) {{
        ns = Shape<start = 1, end = 2>(words)  n = Squeeze(ns)  ps = Shape<start = 2, end = 3>(z)  p = Squeeze(ps)
        total = Add(p, n)  rows = Range(p, total, one)  columns = Range(zero, total, one)
        e = Gather(table, words)  at = Gather(places, rows)  x = Add(e, at)
        q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm = [0,2,1,3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm = [0,2,1,3]>(k1)
        v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm = [0,2,1,3]>(v1)
        {joined}  z_out = Concat<axis = 2>(z, v)
        k2 = Unsqueeze(keys, two)  k3 = Expand(k2, twice)  k4 = Reshape(k3, merged)  k5 = {turn}(k4)
        v2 = Unsqueeze(z_out, two)  v3 = Expand(v2, twice)  v4 = Reshape(v3, merged)
        scores = MatMul(q, k5)  scaled = Mul(scores, factor)
        row = Unsqueeze(rows, last)  age = Sub(row, columns)  after = GreaterOrEqual(age, zero)
        within = Less(age, window)
        {BUCKETS if buckets else "bucket = Identity(age)"}
        earlier = And(after, within)  real_age = Cast<to = 1>(bucket)  tilt = Mul(real_age, slopes)
        bias = Where(earlier, tilt, lowest)  masked = {"Add(scaled, bias)" if causal else "Identity(scaled)"}
        shares = Softmax(masked)  mixed = MatMul(shares, v4)
        y0 = Transpose<perm = [0,2,1,3]>(mixed)  y1 = Reshape(y0, flat)  y = Add(x, y1)  logits = MatMul(y, head) }}""",
        opset=17,
        zero=np.array(0),
        one=np.array(1),
        two=[2],
        last=[1],
        window=np.array(window or 10_000),
        split=[0, 0, -1, WIDTH],
        twice=[1, 1, HEADS // SHARED, 1, 1],
        merged=[0, HEADS, -1, WIDTH],
        flat=[0, 0, -1],
        factor=np.float32(WIDTH**-0.5),
        lowest=np.finfo(np.float32).min,
        slopes=-np.arange(HEADS, dtype=np.float32).reshape(HEADS, 1, 1) / 4 if alibi else np.float32(0),
        **constants,
    )


def genai_decoder(window=-1):
    """As onnxruntime-genai's builder writes one, with the lengths summed from the mask."""
    cache = f"float[b,{SHARED},past,width]"
    angles = np.arange(64)[:, None] * 0.3 ** np.arange(WIDTH // 2)
    return parse(
        f"""(int64[b,n] input_ids, int64[b,total] attention_mask, {cache} keys, {cache} values) => (logits, k, v) {{
        sums = ReduceSum(attention_mask, second)  less = Sub(sums, second)  last = Cast<to = 6>(less)
        shape = Shape(attention_mask)  length = Gather(shape, one)  total = Cast<to = 6>(length)
        x = Gather(table, input_ids)  packed = MatMul(x, qkv)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {SHARED}, do_rotary = 1,
            local_window_size = {window}>(packed, "", "", keys, values, last, total, cosines, sines)
        logits = MatMul(y, head) }}""",
        opset=17,
        second=[1],
        one=np.array(1),
        cosines=np.cos(angles).astype(np.float32),
        sines=np.sin(angles).astype(np.float32),
        **weights(table=(WORDS, HIDDEN), qkv=(HIDDEN, HIDDEN + 2 * SHARED * WIDTH), head=(HIDDEN, WORDS)),
    )


def tokens(count):
    return random(1, count, dtype=np.int64, low=0, high=WORDS)


def grown(model, ids):
    """The CPU provider's logits, one token at a time."""
    session = cpu_session(model)
    inputs = session.get_inputs()
    caches = {
        each.name: np.zeros([1, *({"past": 0, "width": WIDTH}.get(size, size) for size in each.shape[1:])], np.float32)
        for each in inputs
        if len(each.shape) == 4
    }
    logits = []
    for at in range(ids.shape[1]):
        feed = {"attention_mask": np.ones((1, at + 1), np.int64), "position_ids": np.array([[at]])}
        feed |= {inputs[0].name: ids[:, at : at + 1]} | caches
        first, *rest = session.run(None, {each.name: feed[each.name] for each in inputs})
        caches = dict(zip(caches, rest, strict=True))
        logits.append(first)
    return np.concatenate(logits, axis=1)


def steps(ids, prompt, width):
    """The function, the inputs and the number of true tokens of each call."""
    start = 0
    while start < ids.shape[1]:
        name, room, count = ("prefill", width, min(width, prompt - start)) if start < prompt else ("decode", 1, 1)
        chunk = np.pad(ids[:, start : start + count], ((0, 0), (0, room - count)), constant_values=7)
        yield name, {"input_ids": chunk.astype(np.int32), "start": np.array([start], np.int32)}, count
        start += count


def driven(package, ids, prompt=0, width=1):
    """The logits of a package with state."""
    names = ["decode", "prefill"] if prompt else ["decode"]
    functions = {name: onemil.Model(package, function_name=name, Engine=ENGINE) for name in names}
    state = functions["decode"].make_state()
    calls = steps(ids, prompt, width)
    return np.concatenate([functions[f].predict(feed, state=state)["logits"][:, :n] for f, feed, n in calls], axis=1)
