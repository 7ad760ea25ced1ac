"""The terms of the hybrid Lagrangian bias expansion (Modi, Chen & White, arXiv:1910.07097).

The particle that starts at q has the weight

    w = 1 + b₁ δ + b₂ (δ² − ⟨δ²⟩)/2 + bₛ (s² − ⟨s²⟩)

where δ is the linear field at the output's redshift and s its traceless tidal tensor. The four
operators are painted apart, at the particles' final places, so one box serves every bias.
"""

from typing import Any

import numpy as np
from ducc0.fft import c2r, r2c
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from credibly.cosmo.nbody.cic import locate
from credibly.cosmo.nbody.mesh import ABOVE, BELOW, GHOSTS
from credibly.cosmo.statistics.filters import squared_wavenumber, wavenumbers
from credibly.runtime.compiled import compiled

OPERATORS = 4
"""1, δ, δ²/2 and s²."""
PAIRS = np.triu_indices(OPERATORS)
"""The two operators of each of their ten spectra."""

MESH_OFFSET = 0.25
"""In cells, between the particles' lattice and the force mesh.

The error of a mesh force depends on where in its cell a particle is, and so on the bulk flow ψ.
Averaged over δ that cancels, but weighted by δ it is a false bias ∝ sin 2π(ψ + offset). On the
nodes it adds 2% to b₁ and 0.025 b₁ to f; a quarter of a cell away its slope is zero.
"""


def lagrangian_operators(modes: np.ndarray) -> np.ndarray:
    """The operators at the nodes, as float32 (n, n, n, 4), for δ(q) = Σ modes e^{+ik·q}."""
    tide, delta = squared_tide(modes), to_nodes(modes.copy())
    operators = np.empty((*delta.shape, OPERATORS), np.float32)
    _interleave(delta.reshape(-1), tide.reshape(-1), operators.reshape(-1, OPERATORS))
    return operators


def squared_tide(modes: np.ndarray) -> np.ndarray:
    """s² = sᵢⱼsᵢⱼ, with sᵢⱼ = (kᵢkⱼ/k² − δᵢⱼ/3) δ, from the five independent components of s."""
    n = len(modes)
    x, y, z = wavenumbers(n, 3)
    k2 = squared_wavenumber(n, 3)
    potential = modes * (np.float32(2**0.5) / np.where(k2 > 0, k2, np.float32(1)))
    total, component, scratch = np.zeros((n, n, n), np.float32), None, np.empty_like(modes)
    for factor in ((x * x - y * y) / 2, (3 * z * z - k2) / 12**0.5, x * y, x * z, y * z):
        component = to_nodes(np.multiply(potential, factor, out=scratch), component)
        total += np.square(component, out=component)
    return total


def to_nodes(modes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Σ modes e^{+ik·q}. This destroys `modes`."""
    return c2r(modes, lastsize=len(modes), forward=False, out=out, allow_overwriting_input=True)


@compiled(fastmath=True)
def _interleave(delta: np.ndarray, tide: np.ndarray, out: np.ndarray) -> None:
    variance = mean_tide = 0.0
    for p in range(len(out)):
        variance += delta[p] ** 2 / len(out)
        mean_tide += tide[p] / len(out)
    for p in range(len(out)):
        out[p, 0], out[p, 1] = 1, delta[p]
        out[p, 2], out[p, 3] = (delta[p] ** 2 - variance) / 2, tide[p] - mean_tide


def advected_modes(
    x: np.ndarray, v: np.ndarray, drift: np.ndarray, operators: np.ndarray, grid: int
) -> np.ndarray:
    """Paint each operator by CIC, and give the modes (grid, grid, grid/2 + 1, 4) of the results.

    The particles lie at x + drift · v, with x and v as the simulator holds them and a drift for
    each axis. The fields are Σ modes e^{+ik·x}, with the mean zero; the first is the matter's δ.
    They keep the window of the painting.
    """
    n = len(operators)
    mesh = np.zeros((*[grid + GHOSTS] * 3, OPERATORS), np.float32)
    _deposit(x, v, np.float32(drift), operators.reshape(-1), mesh, np.float32(grid / n))
    for axis in range(3):  # node `grid` is the periodic image of node 0
        layers = np.moveaxis(mesh, axis, 0)
        layers[BELOW] += layers[-ABOVE]
    modes = r2c(mesh[BELOW:-ABOVE, BELOW:-ABOVE, BELOW:-ABOVE], axes=(0, 1, 2))
    modes *= np.float32(1 / n**3)
    modes[0, 0, 0] = 0
    return modes


@compiled(error_model="numpy", fastmath={"contract"})
def _deposit(
    x: np.ndarray,
    v: np.ndarray,
    drift: np.ndarray,
    weights: np.ndarray,
    mesh: np.ndarray,
    scale: np.float32,
) -> None:
    """The four weights of a particle lie side by side, and so do the four sums of a node."""
    one, flat, n = np.float32(1), mesh.reshape(-1), x.shape[2]
    dk = np.uint64(OPERATORS)
    dj = np.uint64(len(mesh)) * dk
    di = np.uint64(len(mesh)) * dj
    nodes, offsets, moved = np.empty(n, np.uint32), np.empty_like(x[0]), np.empty_like(x[0])
    for row in range(len(x)):
        for axis in range(3):
            for p in range(n):
                moved[axis, p] = x[row, axis, p] + drift[axis] * v[row, axis, p]
        locate(moved, scale, len(mesh), nodes, offsets)
        for p in range(n):
            at, own = np.uint64(nodes[p]) * dk, np.uint64(row * n + p) * dk
            a, b, c = offsets[0, p], offsets[1, p], offsets[2, p]
            for plane, share in ((at, one - a), (at + di, a)):
                near, far = share * (one - b), share * b
                _add_four(flat, plane, near * (one - c), weights, own)
                _add_four(flat, plane + dk, near * c, weights, own)
                _add_four(flat, plane + dj, far * (one - c), weights, own)
                _add_four(flat, plane + dj + dk, far * c, weights, own)


@intrinsic
def _add_four(typing: Any, sums: Any, at: Any, share: Any, weights: Any, own: Any) -> Any:
    """sums[at : at + 4] += share · weights[own : own + 4], as one vector. numba's would be four."""
    four = ir.VectorType(ir.FloatType(), OPERATORS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(array: Any, index: Any) -> Any:
            data = context.make_array(sums)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), four.as_pointer())

        target, source = address(*args[:2]), address(*args[3:])
        first = builder.insert_element(four(None), args[2], ir.IntType(32)(0))
        factor = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), OPERATORS)(None)
        )
        part = builder.fmul(factor, builder.load(source, align=4), flags=["contract"])
        total = builder.fadd(builder.load(target, align=4), part, flags=["contract"])
        builder.store(total, target, align=4)

    return types.void(sums, types.uint64, types.float32, sums, types.uint64), emit
