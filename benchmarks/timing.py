"""Interleaved measurement of this process's CPU time."""

import asyncio
import gc
import statistics
import time


async def cpu_per_call(contenders, *, rounds=21, seconds=0.04, concurrency=1):
    """For each named async function, its CPU seconds per call and its multiple of the first one.

    Every round runs each contender for about `seconds`, in rotating order. The figures are medians
    over the rounds, and a multiple compares contenders within a round. One that raises gives None.
    """
    counts = {}
    for name, call in contenders.items():
        try:
            await _batch(call, 2, concurrency)
            counts[name] = max(1, round(seconds / concurrency / await _batch(call, 2, concurrency)))
        except Exception:
            if name == "mcpline" or not counts:
                raise
    names = list(counts)
    samples = {name: [] for name in names}
    gc.collect()
    gc.freeze()  # a full collection would charge one contender for all the modules of the others
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(await _batch(contenders[name], counts[name], concurrency))
    gc.unfreeze()
    floor = samples[names[0]]
    return {
        name: (
            statistics.median(samples[name]),
            statistics.median(own / base for own, base in zip(samples[name], floor, strict=True)),
        )
        if name in samples
        else None
        for name in contenders
    }


async def _batch(call, count, concurrency):
    async def worker():
        for _ in range(count):
            await call()

    began = time.process_time()
    await asyncio.gather(*(worker() for _ in range(concurrency)))
    return (time.process_time() - began) / count / concurrency


def duration(seconds):
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def print_row(*cells, header=False):
    print("| " + " | ".join(cells) + " |", flush=True)
    if header:
        print("|" + " --- |" * len(cells))
