"""Running a Stan program: its mode, Laplace approximation, NUTS draws or log density.

Every program has one parameter, the unconstrained `vector[D] position`, so arrays go in and out.

cmdstanpy checks the settings and composes each command. The processes are started in
workspace.py, because those that CmdStanModel starts outlive an interrupted or killed parent.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stanwrap.errors import StanError
from stanwrap.stan import toolchain
from stanwrap.stan.workspace import Workspace, workspace

# ArviZ's name for each of the sampler's columns.
_STATS = {
    "lp": "lp__",
    "diverging": "divergent__",
    "tree_depth": "treedepth__",
    "n_steps": "n_leapfrog__",
    "energy": "energy__",
    "step_size": "stepsize__",
    "acceptance_rate": "accept_stat__",
}
_STAT_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}
_ALL_DIGITS = 17
_MAX_ITERATIONS = 10_000


@dataclass(frozen=True)
class Program:
    source: str
    data: Mapping[str, Any]  # arrays, ints and floats, which may be infinite or empty


@dataclass(frozen=True)
class Optimum:
    position: np.ndarray
    log_density: float  # without the constants that `~` statements drop
    converged: bool


@dataclass(frozen=True)
class Laplace:
    mode: np.ndarray
    log_density: float  # without the constants that `~` statements drop
    gradient: np.ndarray
    hessian: np.ndarray  # of the log density; the draws mean nothing unless it is negative definite
    draws: np.ndarray  # (draws, D)
    converged: bool


@dataclass(frozen=True)
class Chains:
    positions: np.ndarray  # (chains, draws, D)
    stats: dict[str, np.ndarray]  # each (chains, draws)


def version() -> str:
    """The version of the CmdStan in use."""
    return toolchain.current().version


def optimize(program: Program, start: np.ndarray, *, jacobian: bool, seed: int) -> Optimum:
    """Climb from `start`. Where the search stalls, its last point comes back as not converged."""
    with workspace(program.source, program.data) as space:
        return _optimize(space, start, jacobian, seed)


def laplace(
    program: Program, start: np.ndarray, *, jacobian: bool, draws: int, seed: int
) -> Laplace:
    """The normal approximation at the mode. The caller must check that it is a maximum."""
    from cmdstanpy.cmdstan_args import LaplaceArgs

    with workspace(program.source, program.data) as space:
        optimum = _optimize(space, start, jacobian, seed)
        mode = space.write("mode.json", {"position": optimum.position})
        output, curvature = space.folder / "laplace.csv", space.folder / "curvature.json"
        method = LaplaceArgs(mode, max(draws, 1), jacobian)
        command = _command(space, method, output, seed, diagnostics=curvature)
        try:
            space.run([[*command, "calculate_lp=0"]])
            _, positions = space.read(output, [], len(start), rows=max(draws, 1))
        except StanError:
            # Away from a maximum the draws can be so wild that the program refuses them.
            if not _shows_no_maximum(curvature):
                raise
            positions = np.full((draws, len(start)), np.nan)
        gradient, hessian = _read_curvature(curvature)
    return Laplace(
        mode=optimum.position,
        log_density=optimum.log_density,
        gradient=gradient,
        hessian=hessian,
        draws=positions[:draws],
        converged=optimum.converged,
    )


def sample(
    program: Program,
    starts: np.ndarray,
    *,
    warmup: int,
    draws: int,
    seed: int,
    adapt_delta: float = 0.8,
    max_depth: int = 10,
    inverse_metric: np.ndarray | None = None,
    adapt_metric: bool = True,
    step_size: float | None = None,
) -> Chains:
    """One NUTS chain from each row of `starts`, each in a process of its own.

    `inverse_metric` holds variances, or a covariance matrix for a dense metric. Without
    `adapt_metric` the warm-up keeps it and tunes the step size alone.
    """
    from cmdstanpy.cmdstan_args import SamplerArgs

    with workspace(program.source, program.data) as space:
        dense = inverse_metric is not None and inverse_metric.ndim == 2
        metric_file = None
        if inverse_metric is not None:
            metric = (inverse_metric + inverse_metric.T) / 2  # Stan allows for no rounding
            metric_file = space.write("metric.json", {"inv_metric": metric})
        adaptation: dict[str, Any] = {"adapt_delta": adapt_delta} if warmup else {}
        if warmup and not adapt_metric:
            # All of it is the last phase. Were it all the first, Stan would end by replacing
            # the metric with an estimate from no draws.
            adaptation.update(adapt_init_phase=0, adapt_metric_window=0, adapt_step_size=warmup)
        method = SamplerArgs(
            iter_warmup=warmup,
            iter_sampling=draws,
            max_treedepth=max_depth,
            metric_type="dense_e" if dense else "diag_e",
            metric_file=metric_file,
            step_size=step_size,
            adapt_engaged=warmup > 0,
            **adaptation,
        )
        outputs = [space.folder / f"chain{chain}.csv" for chain in range(len(starts))]
        space.run(
            [
                _command(space, method, output, seed, start=start, chain=chain)
                for chain, (start, output) in enumerate(zip(starts, outputs, strict=True), 1)
            ]
        )
        read = [space.read(path, [*_STATS.values()], len(starts[0]), draws) for path in outputs]
    stats = {
        name: np.array([columns[column] for columns, _ in read], _STAT_TYPES.get(name, float))
        for name, column in _STATS.items()
    }
    return Chains(np.stack([positions for _, positions in read]), stats)


def log_density(program: Program, position: np.ndarray, *, jacobian: bool) -> float:
    """The log density at one point, with the constants of every `target +=` statement."""
    with workspace(program.source, program.data) as space:
        point = space.write("point.json", {"params_r": np.asarray(position, dtype=float)})
        output = space.folder / "density.csv"
        method = ["log_prob", f"unconstrained_params={point}", f"jacobian={int(jacobian)}"]
        files = ["data", f"file={space.data}", "output", f"file={output}"]
        space.run([[space.executable, *method, *files, f"sig_figs={_ALL_DIGITS}"]])
        columns, _ = space.read(output, ["lp__"], 0, rows=1)
    return float(columns["lp__"][0])


def _optimize(space: Workspace, start: np.ndarray, jacobian: bool, seed: int) -> Optimum:
    from cmdstanpy.cmdstan_args import OptimizeArgs

    # The relative tolerances are in units of the machine's precision.
    method = OptimizeArgs(
        algorithm="lbfgs",
        iter=_MAX_ITERATIONS,
        tol_obj=1e-13,
        tol_rel_obj=1.0,
        tol_grad=1e-9,
        tol_rel_grad=10.0,
        tol_param=1e-11,
        history_size=20,
        jacobian=jacobian,
    )
    output = space.folder / "optimum.csv"
    command = _command(space, method, output, seed, start=start)
    [console] = space.run([command], tolerated="Line search failed")
    columns, positions = space.read(output, ["lp__"], len(start), rows=1)
    return Optimum(positions[0], float(columns["lp__"][0]), "Convergence detected" in console)


def _read_curvature(path: Path) -> tuple[np.ndarray, np.ndarray]:
    found = json.loads(path.read_text().replace("Inf", "Infinity"))
    return np.array(found["gradient"], dtype=float), np.array(found["Hessian"], dtype=float)


def _shows_no_maximum(curvature: Path) -> bool:
    try:
        _, hessian = _read_curvature(curvature)
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian).max() < 0)


def _command(
    space: Workspace,
    method: Any,
    output: Path,
    seed: int,
    *,
    start: np.ndarray | None = None,
    chain: int = 1,
    diagnostics: Path | None = None,
) -> list[str]:
    from cmdstanpy.cmdstan_args import CmdStanArgs

    arguments = CmdStanArgs(
        "program",
        space.executable,
        chain_ids=[chain],
        method_args=method,
        data=space.data,
        seed=int(np.random.SeedSequence(seed).generate_state(1)[0]),  # Stan takes 32 bits
        inits=None if start is None else space.write(f"start{chain}.json", {"position": start}),
        sig_figs=_ALL_DIGITS,
        refresh=1_000_000,
    )
    diagnostic_file = str(diagnostics) if diagnostics else None
    return arguments.compose_command(0, str(output), diagnostic_file=diagnostic_file)
