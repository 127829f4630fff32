"""Which alarms trip, and when the interlock must not be armed."""

from edge.model.manifest import Manifest
from edge.rig.settings import AlarmSettings, Rig
from edge.status import AlarmType

_FLUX_ALARMS = {AlarmType.FLUX_LIMIT, AlarmType.FLUX_NEAR}
_AE_ALARMS = {*_FLUX_ALARMS, AlarmType.CHF_RISK_LIMIT}
_THERMAL_ALARMS = {AlarmType.WALL_LIMIT, AlarmType.RUNAWAY}


def get_tripping_alarms(limits: AlarmSettings, has_model: bool = True) -> set[AlarmType]:
    """Return the alarms that open the interlock under `limits`. AE enforces a limit only if `has_model`."""
    alarms = set(AlarmType) - set(limits.warn_only)
    if limits.flux_limit_w_cm2 is None or AlarmType.FLUX_LIMIT not in alarms:
        alarms -= _FLUX_ALARMS  # flux_near trips only if flux_limit does
    if limits.chf_risk_limit is None:
        alarms.discard(AlarmType.CHF_RISK_LIMIT)
    # The loss of a protecting measurement always trips. Only the thermocouples tell a failed AE sensor from no boiling.
    if alarms & _AE_ALARMS and has_model:
        alarms.add(AlarmType.AE_LOST)
    if alarms & (_AE_ALARMS | _THERMAL_ALARMS):
        alarms.add(AlarmType.PROBES_LOST)
    return alarms


def has_ae_limit(limits: AlarmSettings) -> bool:
    """Return whether a model's predictions can trip the interlock under `limits`."""
    return bool(get_tripping_alarms(limits) & _AE_ALARMS)


def is_protected_by_ae_alone(rig: Rig) -> bool:
    """Return whether `rig` has no reference flux, and sets the timeout that replaces it."""
    return rig.block is None and rig.alarms.first_ok_timeout_s is not None


def has_unvalidated_chf_risk(model: Manifest | None) -> bool:
    """Return whether `model` has a `chf_risk` output that was never tested on a left-out crisis."""
    return model is not None and model.chf_risk is not None and model.chf_risk.status == "unvalidated"


def get_trip_flux_w_cm2(limits: AlarmSettings) -> float | None:
    """Return the lowest flux that trips the interlock under `limits`, or None if no flux alarm trips."""
    alarms = get_tripping_alarms(limits)
    if limits.flux_limit_w_cm2 is None or AlarmType.FLUX_LIMIT not in alarms:
        return None
    return limits.flux_limit_w_cm2 * (limits.flux_near_fraction if AlarmType.FLUX_NEAR in alarms else 1)


def get_arming_error(rig: Rig, model: Manifest | None, simulated_chips: bool) -> str | None:
    """Return why `rig` and `model` cannot protect a heater, with the remedy, or None if they can."""
    if rig.block is None:
        if error_message := _get_ae_alone_error(rig, model):
            return error_message
    elif not get_tripping_alarms(rig.alarms) & (_FLUX_ALARMS | _THERMAL_ALARMS):
        return "Nothing is set to trip. Take runaway, wall_limit or flux_limit out of warn_only."
    elif rig.block.surface_position_mm is None:
        return "The wall temperature is unknown. Give [block] its surface_position_mm in the rig file."
    if model and model.simulated and not simulated_chips:
        return "The model was trained on simulated data, and these chips are real. Train one on this rig's own runs."
    return get_flux_limit_error(rig, model) or get_chf_risk_limit_error(rig, model)


def _get_ae_alone_error(rig: Rig, model: Manifest | None) -> str | None:
    """Return every change that `rig`, which has no reference flux, needs before it can be armed, or None."""
    limits, remedies = rig.alarms, []
    if limits.flux_limit_w_cm2 is None:
        remedies.append("set flux_limit_w_cm2 under [alarms]")
    if AlarmType.FLUX_LIMIT in limits.warn_only:
        remedies.append("take flux_limit out of warn_only")
    if limits.first_ok_timeout_s is None:
        remedies.append("set first_ok_timeout_s under [alarms] to the seconds that it may heat with no ok flux")
    if model is None:
        remedies.append("give it a model")
    elif not model.checks_coupling:
        remedies.append("train a new model with the edge preset, since this one does not check its coupling")
    if not remedies:
        return None
    ae_text = f"protect the heater by AE alone: {'; '.join(remedies)}."
    if len(rig.probes) < 2:
        return f"The rig has no reference flux from thermocouples. To {ae_text}"
    return f"The thermocouples need a [block] with conductivity_w_m_k and surface_position_mm. Or {ae_text}"


def get_chf_risk_limit_error(rig: Rig, model: Manifest | None) -> str | None:
    """Return why the `chf_risk_limit` of `rig` cannot be enforced with `model`, or None if it can or there is none."""
    if rig.alarms.chf_risk_limit is None or (model and model.has_chf_risk):
        return None
    cause = "the model has no chf_risk" if model else "there is no model"
    return f"chf_risk_limit is set, but {cause}. Remove the limit, or give a model trained on runs that reach CHF."


def get_flux_limit_error(rig: Rig, model: Manifest | None) -> str | None:
    """Return why the flux limit of `rig` cannot be enforced with `model`, or None if it can or there is no limit."""
    limit = rig.alarms.flux_limit_w_cm2
    if limit is None:
        return None
    if model is None:
        return None if rig.block else "A flux limit is set, but nothing measures flux. Give --model, or a [block]."
    if limit > (max_label_w_cm2 := model.flux_range_w_cm2[1]):
        return (
            f"The flux limit, {limit:g} W/cm2, is beyond the model's training range, "
            f"which ends at {max_label_w_cm2:.0f}. Lower it, or train on runs that reach it."
        )
    return None
