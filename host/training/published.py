"""Packages the authors' published weights as a model."""

import dataclasses
import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.file import Model, build_model
from edge.model.manifest import Manifest
from edge.signal.acquisition import Acquisition
from edge.signal.batch import stack_hits
from edge.signal.hit import Hit
from edge.signal.spectrum import FeatureDefinition, FeatureExtractor
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits
from host.training.dataset import Segment, select_usable_folds
from host.training.loading import define_common_features, load_dataset
from host.training.network import FluxNetwork, Scaling
from host.training.pipeline import package_model
from host.training.presets.paper_preset import build_paper_network
from host.training.quantization import export_network, log_float32_fallback
from host.training.result import calibrate_network

logger = logging.getLogger(__name__)

FLUX_RANGE_W_CM2 = (0.0, 180.0)  # of the paper's runs
RESET_GAP_S = 10.0  # 10 times the paper's interval between hits at low heat flux
UNSCALED = Scaling(np.zeros(1, np.float32), np.ones(1, np.float32), 0.0, 1.0)


def import_weights(
    arrays: list[NDArray[np.float32]], file_name: str, run_paths: Sequence[Path], sample_rate_hz: float, window: int
) -> Model:
    """Return a model with the weights `arrays`, unchanged, which were read from `file_name`.

    The weights were trained at `sample_rate_hz`, on `window` hits. The labelled runs at `run_paths`, if any, calibrate
    the interval and the outlier detector.
    """
    network = build_published_network(arrays, file_name, window)
    # The authors' spectra are of the preamplifier's output, and they do not state its gain.
    acquisition = Acquisition(sample_rate_hz=sample_rate_hz, samples_per_hit=2 * network.input_count)
    features = define_common_features([acquisition], None, magnitudes=True)
    settings = {"imported_from": file_name}
    if run_paths:
        dataset = load_dataset(run_paths, features=features)
        folds = select_usable_folds(dataset, window)
        training_result = calibrate_network(network, UNSCALED, dataset.get_segments(), dataset, folds, settings)
        dataset = dataclasses.replace(dataset, acquisition=acquisition)
        return package_model(dataset, training_result, "paper", flux_range_w_cm2=FLUX_RANGE_W_CM2)

    logger.warning(
        "Warning: the model has no interval and no out-of-distribution detection. Add --calibrate RUN to fit both."
    )
    simulated_segment = _simulate_segment(features, acquisition, window)
    exported = export_network(network, UNSCALED, [simulated_segment])
    log_float32_fallback(exported)
    manifest = Manifest(
        preset="paper",
        window=window,
        memory_hits=window,
        reset_gap_s=RESET_GAP_S,
        features=features,
        acquisition=acquisition,
        flux_range_w_cm2=FLUX_RANGE_W_CM2,
        weights=exported.weights,
        parameters=network.count_params(),
        interval=None,
        familiarity=None,
        scores={"int8_loss_w_cm2": exported.loss_w_cm2},
        runs=(),
        settings=settings,
    )
    return build_model(manifest, exported.tflite, simulated_segment.inputs[-window - 1 :], [])


def build_published_network(arrays: list[NDArray[np.float32]], file_name: str, window: int) -> FluxNetwork:
    """Return the published network for `window` hits, with the weights `arrays` from `file_name`."""
    try:
        network = build_paper_network(len(arrays[0]), window, units=_get_unit_counts(arrays))
        network.set_weights(arrays)
    except (IndexError, TypeError, ValueError) as error:
        raise UserError(f"The layer shapes in {file_name} are inconsistent. Download it again.") from error
    return network


def _get_unit_counts(arrays: list[NDArray[np.float32]]) -> list[int]:
    """Return each hidden layer's unit count, from a dense layer's bias or an LSTM's recurrent kernel."""
    return [len(arrays[index]) for index in (1, 3, 6, 9, 12, 14, 16)]


def _simulate_segment(features: FeatureDefinition, acquisition: Acquisition, window: int) -> Segment:
    """Return simulated hits from low to high heat flux, for measuring the int8 loss without calibration runs."""
    extractor = FeatureExtractor(features, acquisition)
    hits: list[Hit] = []
    for flux in (30, 80, 130, 180):
        signal = AcousticSignal(make_piecewise_load([(0, flux), (1, flux)]), 0, AEWIN.acquisition.sample_rate_hz)
        hits += islice(record_hits(signal, 100, AEWIN), window + 10)
    hits = [hit._replace(waveform=np.resize(hit.waveform, acquisition.samples_per_hit)) for hit in hits]
    inputs, bands = extractor(stack_hits(hits, acquisition.samples_per_hit))
    return Segment(0, np.arange(len(hits), dtype=np.float64), inputs, bands, np.full(len(hits), np.nan))
