"""The checks that `check` prints and that `run` makes at start-up. They inspect open devices, and open nothing."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from edge.acquisition.source import SampleSource
from edge.console.port_check import get_port_error
from edge.diagnostics.levels import NOISE_MARGIN_DB, compute_background_db, counts_to_db, suggest_threshold_db
from edge.drivers.board import Clock
from edge.drivers.frame_shift import get_cold_junction_warning
from edge.drivers.max31855 import ACCURACY_C
from edge.drivers.probes import POLL_INTERVAL_S, ProbeReader, ProbeReading
from edge.errors import UserError
from edge.model.file import Model
from edge.model.manifest import Manifest
from edge.recording.recorder import get_free_space_mb, make_low_disk_fault
from edge.rig import Rig
from edge.safety.interlock import Interlock
from edge.safety.policy import get_chf_risk_limit_error, get_flux_limit_error, get_trip_flux_w_cm2, get_tripping_alarms
from edge.system.check_result import CheckResult, Severity, StartupCheck
from edge.thermal.readings import compute_max_flux_error_w_cm2, compute_thermal_state, format_probe_name

_MAX_PROBE_READS = 5  # the first value is ready about 200 ms after power-up, and one invalid frame is not a fault
_MAX_SHIFTED_FRAME_READS = 15  # a warm chip is trusted only from its first odd code


def check_source(
    source: SampleSource, open_error: UserError | None, *, include_signal: bool = True
) -> Iterator[CheckResult]:
    """Yield the results of the checks of `source`. Those after a fatal one are skipped.

    `open_error` is what `source.open()` raised. Without `include_signal`, only the device is checked.
    """
    checks = source.get_device_checks()
    if include_signal:
        checks += [*source.get_signal_checks(), StartupCheck("noise", partial(_check_noise, source))]
    failed_subject = None
    for subject, run_check in checks:
        if failed_subject:
            yield CheckResult(subject, Severity.SKIPPED, f"Needs {failed_subject}.")
            continue
        try:
            if open_error:
                raise open_error
            result = CheckResult(subject, *run_check())
        except UserError as error:
            failed_subject, result = subject, CheckResult(subject, Severity.FATAL, str(error))
        yield result


def _check_noise(source: SampleSource) -> tuple[Severity, str]:
    acquisition, threshold_db = source.acquisition, source.acquisition.threshold_db
    assert threshold_db is not None
    if threshold_db >= (full_scale_db := counts_to_db(source.full_scale_counts, acquisition)):
        raise UserError(f"The input clips at {full_scale_db:.0f} dB AE, so no hit can reach threshold_db. Lower it.")
    noise_db = compute_background_db(source.read_test_blocks(), acquisition)
    text = f"{noise_db:.0f} dB AE RMS, against a threshold of {threshold_db:g}"
    if threshold_db < noise_db + NOISE_MARGIN_DB:
        hint = f"Unless the rig is boiling now, set threshold_db to {suggest_threshold_db(noise_db)} or more."
        return Severity.FAILED, f"{text}: noise alone will make hits. {hint}"
    return Severity.OK, text


def check_model(model: Model | None, *, simulated_chips: bool) -> CheckResult:
    """Return the result for the loaded `model`: a warning if it is simulated and the chips are not."""
    if model is None:
        return CheckResult("model", Severity.SKIPPED, "None given, so there is no AE flux.")
    min_w_cm2, max_w_cm2 = model.manifest.flux_range_w_cm2
    text = f"{model.checksum[:12]}, for {min_w_cm2:.0f} to {max_w_cm2:.0f} W/cm2"
    if model.manifest.simulated and not simulated_chips:
        text += ", was trained on simulated data. Train one on this rig's own runs."
        return CheckResult("model", Severity.WARNING, text)
    return CheckResult("model", Severity.OK, text)


def check_probes(
    probes: ProbeReader | None, rig: Rig, offsets_c: Sequence[float] | None, clock: Clock
) -> Iterator[CheckResult]:
    """Read `probes`, and yield a result for each bridge, each thermocouple and the reference flux."""
    if probes is None:
        yield CheckResult(
            "thermocouples", Severity.SKIPPED, "The rig has no [[probes]], so there is no reference flux."
        )
        return
    reading = _read_with_retries(probes, clock)
    no_answer_faults = {
        rig.probes[index].address: fault for index, fault in reading.faults.items() if fault.name == "no_answer"
    }
    for address in sorted({probe.address for probe in rig.probes if probe.address is not None}):
        fault = no_answer_faults.get(address)
        severity, text = (Severity.FATAL, str(fault)) if fault else (Severity.OK, "answers")
        yield CheckResult(f"bridge {address:#04x}", severity, text)
    thermal = compute_thermal_state(reading.time_s, reading.celsius, reading.faults, rig, offsets_c)
    for index, probe in enumerate(rig.probes):
        severity, text = Severity.OK, f"{thermal.probes_c[index]:.2f} C at {probe.position_mm:g} mm ({probe.wiring})"
        text += f", cold junction {reading.cold_junctions_c[index]:.1f} C"
        if probe.address is not None and probe.address in no_answer_faults:
            severity, text = Severity.SKIPPED, "Needs its bridge."
        elif index in reading.faults:
            severity, text = Severity.FATAL, f"{format_probe_name(rig, index)}: {reading.faults[index]}"
        elif warning := get_cold_junction_warning(reading.cold_junctions_c[index]):
            severity, text = Severity.WARNING, f"{text}. {warning}"
        yield CheckResult(f"thermocouple {index + 1}", severity, text)
    if reading.faults:
        return
    if rig.block is None:
        yield CheckResult("reference", Severity.WARNING, "There is none. Give the rig file its [block].")
    elif thermal.faults:
        yield CheckResult("reference", Severity.FAILED, thermal.faults[0].text)
    elif offsets_c is None:
        error_w_cm2 = compute_max_flux_error_w_cm2(rig, ACCURACY_C)
        text = f"Uncalibrated thermocouples can be off by {error_w_cm2:.0f} W/cm2. Run `hit2flux-edge calibrate`."
        yield CheckResult("reference", Severity.WARNING, text)
    else:
        yield CheckResult("reference", Severity.OK, f"{thermal.state.flux_w_cm2:.1f} W/cm2, calibrated")


def _read_with_retries(probes: ProbeReader, clock: Clock) -> ProbeReading:
    clock.start()
    readings = [probes.read()]
    while fault_names := {fault.name for fault in readings[-1].faults.values()}:
        if len(readings) >= (_MAX_SHIFTED_FRAME_READS if "shifted_frame" in fault_names else _MAX_PROBE_READS):
            break
        clock.sleep(POLL_INTERVAL_S)
        readings.append(probes.read())
    return min(readings, key=lambda reading: len(reading.faults))


def check_interlock(interlock: Interlock | None, rig: Rig) -> CheckResult:
    """Return whether `interlock`, on the GPIO that `rig` names, can be armed."""
    if interlock is None:
        return CheckResult("interlock", Severity.SKIPPED, "Not configured, so alarms cannot switch the heater off.")
    if interlock.arming_error:
        return CheckResult("interlock", Severity.FAILED, f"It will not arm. {interlock.arming_error}")
    return CheckResult("interlock", Severity.OK, f"GPIO {rig.interlock.gpio} is low, and can be armed")


def check_alarms(rig: Rig, manifest: Manifest | None) -> CheckResult:
    """Return the alarm limits of `rig`, or a warning if the model of `manifest` cannot enforce the flux limit."""
    limits = rig.alarms
    # With an interlock, `check_interlock` reports this error.
    if rig.interlock.gpio is None and (
        error_message := get_flux_limit_error(rig, manifest) or get_chf_risk_limit_error(rig, manifest)
    ):
        return CheckResult("alarms", Severity.WARNING, error_message)
    text = f"flux limit {limits.flux_limit_w_cm2:g} W/cm2" if limits.flux_limit_w_cm2 else "no flux limit"
    if (trip_w_cm2 := get_trip_flux_w_cm2(limits)) not in (None, limits.flux_limit_w_cm2):
        text += f" (trips at {trip_w_cm2:g})"
    if limits.chf_risk_limit:
        text += f", chf_risk limit {limits.chf_risk_limit:g}"
    if rig.block is None:
        text += ", no wall limit or runaway without a reference from thermocouples"
    elif rig.block.surface_position_mm is not None:
        text += f", wall limit {limits.wall_limit_c:g} C, runaway"
    else:
        text += ", no wall limit or runaway without surface_position_mm"
    tripping_alarms = get_tripping_alarms(limits, has_model=manifest is not None)
    if warn_only_alarms := [alarm for alarm in limits.warn_only if alarm not in tripping_alarms]:
        text += f"; only warning: {', '.join(warn_only_alarms)}"
    return CheckResult("alarms", Severity.OK, text)


def check_console(port: str | None) -> CheckResult:
    """Return whether the serial device `port` is usable as the console."""
    if port is None:
        return CheckResult("console", Severity.SKIPPED, "No port is set.")
    error_message = get_port_error(port)
    return CheckResult("console", Severity.FAILED if error_message else Severity.OK, error_message or port)


def check_disk(runs_directory: Path | None, reserve_mb: float) -> CheckResult:
    """Return whether `runs_directory` is writable and has `reserve_mb` MB free. None checks the working directory."""
    directory = (runs_directory or Path.cwd()).absolute()
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    if runs_directory and not (existing_path.is_dir() and os.access(existing_path, os.W_OK | os.X_OK)):
        text = f"Runs cannot be written in {directory}. Give --record a directory that this user may write to."
        return CheckResult("disk", Severity.FATAL, text)
    free_mb = get_free_space_mb(existing_path)
    if free_mb >= reserve_mb:
        return CheckResult("disk", Severity.OK, f"{free_mb / 1000:.1f} GB free in {directory}")
    severity = Severity.FAILED if runs_directory else Severity.WARNING
    return CheckResult("disk", severity, make_low_disk_fault(free_mb, reserve_mb).text)
