"""The flux limit, which applies to the AE flux and to the thermocouples' flux separately."""

from edge.rig.settings import AlarmSettings
from edge.safety.policy import get_trip_flux_w_cm2
from edge.status import AlarmType


def evaluate_flux_limit(limits: AlarmSettings, ae_high_w_cm2: float, reference_w_cm2: float) -> dict[AlarmType, str]:
    """Return the cause of each flux alarm that the higher of the two fluxes raises. NaN is unknown."""
    limit = limits.flux_limit_w_cm2
    if limit is None:
        return {}
    near_w_cm2 = limit * limits.flux_near_fraction
    sources = ((ae_high_w_cm2, "AE flux may be as high as"), (reference_w_cm2, "The thermocouples read"))
    if not (exceeding_sources := [source for source in sources if source[0] >= near_w_cm2]):
        return {}
    flux, description = max(exceeding_sources)
    reading_text = f"{description} {flux:.1f} W/cm2"
    threshold_name = "trip" if get_trip_flux_w_cm2(limits) == near_w_cm2 else "warning"
    causes = {AlarmType.FLUX_LIMIT: f"{reading_text}; the limit is {limit:g}."} if flux >= limit else {}
    causes[AlarmType.FLUX_NEAR] = (
        f"{reading_text}; the {threshold_name} threshold is {near_w_cm2:g}, "
        f"{100 * limits.flux_near_fraction:g}% of the limit of {limit:g}."
    )
    return causes
