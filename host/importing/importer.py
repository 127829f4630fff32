"""`hit2flux import`: convert a source to one run, or to a directory of runs."""

from collections.abc import Sequence
from pathlib import Path

from edge.rig import load_rig
from edge.runs import SUFFIX, Run
from edge.system.files import check_output_path, reserve_temp_path
from host.importing.channels import check_channel
from host.importing.hits import import_recording
from host.importing.log_only import AE_OPTIONS, import_log
from host.importing.options import ImportOptions
from host.importing.relabel import relabel_run
from host.readers.dates import DateHint
from host.readers.recording import ReadOptions, Recording, get_single_recording, select_recordings
from host.readers.registry import DIRECTORY, RUN, FileFormat, detect_format
from host.readers.sources import DIRECTORY_HINT, open_source

_LOG_OPTIONS = ("clock_offset", "temperature_unit", "exclude_thermocouple")
_FLUX_OPTIONS = ("flux_column", "flux_unit")  # these apply to a data set's own labels too


def import_source(source: Path, output_path: Path, options: ImportOptions) -> list[Path]:
    """Import `source` to `output_path`, and return the paths of the new runs. A failure leaves none of them."""
    file_format = detect_format(source)
    if not (file_format is DIRECTORY and output_path.is_dir()):
        check_output_path(output_path)
    if file_format.is_log and not options.temperatures and (options.rig or options.flux_column or options.flux_unit):
        import_log(source, output_path, options)
        return [output_path]
    if not options.temperatures and (file_format is not RUN or not options.rig):
        _reject_log_options(options, file_format, _LOG_OPTIONS if file_format.is_stream else ("rig", *_LOG_OPTIONS))
    if file_format is RUN:
        with Run(source) as run:
            if not run.info.has_ae_input:
                reason = f"does not apply to {source}, which is a temperature log alone"
                options.reject(AE_OPTIONS, reason)
                options.reject(["temperatures"], reason, "Import that log itself: hit2flux import LOG --rig FILE.")
            if not options.temperatures:
                options.reject(_FLUX_OPTIONS, "applies to a log or a SeqReg data set", "Import that file again.")
            check_channel(run, options.channel)
            relabel_run(run, output_path, options)
        return [output_path]
    opened_source = open_source(source, build_read_options(options))
    recordings = select_recordings(opened_source.recordings, source, options.test, options.channel)
    if not (options.temperatures or opened_source.file_format.is_data_set):
        _reject_log_options(options, file_format, _FLUX_OPTIONS)
    if (
        opened_source.file_format.is_data_set
        and not options.temperatures
        and (len(recordings) > 1 or output_path.is_dir())
    ):
        return _import_recordings(recordings, output_path, options)
    check_output_path(output_path)
    import_recording(get_single_recording(recordings, source), output_path, options)
    return [output_path]


def build_read_options(options: ImportOptions) -> ReadOptions:
    """Return the subset of `options` that readers use."""
    return ReadOptions(
        DateHint(options.date_order),
        options.sample_rate,
        options.clip_samples,
        sensor=load_rig(options.rig).sensor if options.rig else None,
        gain_db=options.gain_db,
        # With a log, these two describe the log, and the source's own labels are discarded.
        flux_column=None if options.temperatures else options.flux_column,
        flux_unit=None if options.temperatures else options.flux_unit,
        ignores_labels=bool(options.temperatures),
    )


def _reject_log_options(options: ImportOptions, file_format: FileFormat, names: Sequence[str]) -> None:
    alternative = " or --rig" if file_format is RUN else ""
    hint = f"Give --temperatures FILE{alternative} too."
    if file_format is DIRECTORY:
        hint += f" {DIRECTORY_HINT}"
    options.reject(names, "applies to a temperature log", hint)


def _import_recordings(recordings: list[Recording], output_directory: Path, options: ImportOptions) -> list[Path]:
    if len(recordings) > 1:
        options.reject(["chf_time"], "belongs to one test", "Select that test with --test NAME.")
    output_paths = [output_directory / f"{recording.test}{SUFFIX}" for recording in recordings]
    for output_path in output_paths:
        check_output_path(output_path)
    staging_parent = output_directory if output_directory.is_dir() else output_directory.parent
    staging_parent.mkdir(parents=True, exist_ok=True)
    with reserve_temp_path(staging_parent / "runs") as staging_directory:
        for recording, output_path in zip(recordings, output_paths, strict=True):
            import_recording(recording, staging_directory / output_path.name, options)
        if output_directory.is_dir():
            for output_path in output_paths:
                check_output_path(output_path)
                (staging_directory / output_path.name).rename(output_path)
        else:
            staging_directory.rename(output_directory)
    return output_paths
