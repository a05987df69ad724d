"""Timers, optional peers and simulated input for the benchmarks."""

import re
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
from llvmlite import binding
from numba import config
from scipy import sparse
from threadpoolctl import threadpool_info


def time_call(function, *arguments, **keywords):
    """Return the result of one call, and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start


def measure_min_time(function, n_repeats=3, clock=time.perf_counter):
    """Return the minimum seconds over `n_repeats` calls, which excludes compilation."""
    times = []
    for _ in range(n_repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def get_peak_gigabytes():
    """Return this process's peak resident memory. Linux only."""
    # Unlike `ru_maxrss`, this does not inherit the parent process's peak.
    match = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 / 1e9


def format_instruction_set():
    """Name the widest x86 vector instructions that numba compiles for, and the BLAS kernels."""
    features = config.CPU_FEATURES
    features = binding.get_host_cpu_features().flatten() if features is None else features
    names = {"+avx512f": "AVX-512", "+avx2": "AVX2"}
    widest = next((names[flag] for flag in names if flag in features.split(",")), "no AVX2")
    kernels = {info["architecture"] for info in threadpool_info() if info.get("architecture")}
    processor = config.CPU_NAME or binding.get_host_cpu_name()
    return f"numba: {processor}, {widest}; BLAS kernels: {', '.join(sorted(kernels)) or 'unknown'}"


def import_peer(name):
    """Return a peer's module or, with a message on standard error, None if it is not installed."""
    try:
        return import_module(name)
    except ImportError as error:
        print(f"Skipping {name}: {error}", file=sys.stderr)
        return None


def simulate_corpus(n_tokens, n_words, n_themes=200, document_length=200):
    """Draw documents of five themes each. A theme is a Zipf law over a permutation of the words."""
    rng = np.random.default_rng(0)
    orders = np.array([rng.permutation(n_words) for _ in range(n_themes)])
    zipf = 1 / np.arange(1, n_words + 1)
    documents = np.arange(n_tokens) // document_length
    choices = rng.integers(n_themes, size=(n_tokens // document_length, 5))
    themes = choices[documents, rng.choice(5, n_tokens, p=[0.4, 0.25, 0.15, 0.1, 0.1])]
    words = orders[themes, rng.choice(n_words, n_tokens, p=zipf / zipf.sum())]
    return sparse.csr_array((np.ones(n_tokens, np.int32), (documents, words)))
