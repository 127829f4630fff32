"""Simulated hits for measuring a model's step and ramp response."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits

SAMPLE_RATE_HZ = AEWIN.acquisition.sample_rate_hz
HITS_PER_S = 10
HOLD_HITS = 150  # on each side of a step
STEPS_W_CM2 = ((50, 150), (150, 50), (90, 140), (140, 90), (110, 170), (170, 110))
RAMP_W_CM2_S = 3


def _retime_hits(hits: Iterable[Hit]) -> list[Hit]:
    return [hit._replace(time_s=index / HITS_PER_S) for index, hit in enumerate(hits)]


def simulate_step_hits(seed: int) -> dict[tuple[int, int], list[Hit]]:
    """Return, for each step, `HOLD_HITS` consecutive hits at each of its two heat fluxes, from one sensor mounting."""
    hits_by_flux = {}
    for flux in {flux for step in STEPS_W_CM2 for flux in step}:
        hits = record_hits(
            AcousticSignal(make_piecewise_load([(0, flux), (1, flux)]), seed, SAMPLE_RATE_HZ), 3600, AEWIN
        )
        hits_by_flux[flux] = [next(hits) for _ in range(2 * HOLD_HITS)]
    return {
        (initial_flux, final_flux): _retime_hits(
            hits_by_flux[initial_flux][:HOLD_HITS] + hits_by_flux[final_flux][HOLD_HITS:]
        )
        for initial_flux, final_flux in STEPS_W_CM2
    }


def simulate_ramp_hits(seed: int) -> tuple[list[Hit], NDArray[np.float64]]:
    """Return hits and their heat fluxes on a ramp from 40 to 170 W/cm².

    They are selected from a slower ramp, to give a hit rate of `HITS_PER_S`.
    """
    load = make_piecewise_load([(0, 40), (200, 172)])
    hits = list(record_hits(AcousticSignal(load, seed, SAMPLE_RATE_HZ), load.duration_s, AEWIN))
    flux = load.get_flux_at([hit.time_s for hit in hits])
    selected_indices = flux.searchsorted(np.arange(40, 170, RAMP_W_CM2_S / HITS_PER_S)).clip(max=len(hits) - 1)
    return _retime_hits(hits[index] for index in selected_indices), flux[selected_indices]
