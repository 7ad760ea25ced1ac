"""Pylians' side of `multipoles_speed.py`: POSITIONS.npy BOX GRID SCHEME REPEATS OUT.npz."""

import sys
import time

import MAS_library
import numpy as np
import Pk_library

positions, box, grid, scheme = (
    np.load(sys.argv[1]),
    float(sys.argv[2]),
    int(sys.argv[3]),
    sys.argv[4],
)
seconds = []
for _ in range(int(sys.argv[5])):
    start = time.process_time()
    delta = np.zeros((grid,) * 3, np.float32)
    MAS_library.MA(positions, delta, box, scheme)
    delta /= np.mean(delta, dtype=np.float64)
    delta -= 1
    spectra = Pk_library.Pk(delta, box, 2, scheme, 1, False)
    seconds.append(time.process_time() - start)
np.savez(sys.argv[6], power=spectra.Pk.T, seconds=seconds)
